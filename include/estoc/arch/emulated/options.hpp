// Host only: the emulator's settings.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc {

// Defaults come from ESTOC_EMULATOR_MULTIPROCESSORS, ESTOC_EMULATOR_SEED and ESTOC_EMULATOR_SCHEDULES.
struct EmulatorOptions {
  int multiprocessors = 132;
  // A launch runs under `schedules` orders of its threads, numbered from `seed`, and all must give the same bytes.
  // Order 0 prefers low thread numbers, order 1 high ones, and later ones are random.
  int seed = 0;
  int schedules = 2;
};

// For the whole process.
EmulatorOptions emulator_options();
void set_emulator_options(const EmulatorOptions& options);

}  // namespace estoc
