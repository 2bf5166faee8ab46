// The emulator's settings, from set_emulator_options or the environment.
#include <climits>
#include <mutex>
#include <optional>

#include <estoc/arch/emulated/host.hpp>

#include "support/environment.hpp"

namespace estoc {
namespace {

constexpr int max_multiprocessors = 4096, max_schedules = 1000, max_seed = INT_MAX - max_schedules;

std::mutex mutex;
std::optional<EmulatorOptions> chosen;

}  // namespace

EmulatorOptions emulator_options() {
  const std::scoped_lock lock(mutex);
  if (chosen) return *chosen;
  using detail::environment_integer;
  constexpr EmulatorOptions defaults;
  return {environment_integer("ESTOC_EMULATOR_MULTIPROCESSORS", defaults.multiprocessors, 1, max_multiprocessors),
          environment_integer("ESTOC_EMULATOR_SEED", defaults.seed, 0, max_seed),
          environment_integer("ESTOC_EMULATOR_SCHEDULES", defaults.schedules, 1, max_schedules)};
}

void set_emulator_options(const EmulatorOptions& options) {
  const auto require = [](const char* name, int value, int min, int max) {
    if (value < min || value > max)
      detail::raise<ArgumentError>("the emulator's ", name, " is ", value, " but must be from ", min, " to ", max);
  };
  require("multiprocessors", options.multiprocessors, 1, max_multiprocessors);
  require("seed", options.seed, 0, max_seed);
  require("schedules", options.schedules, 1, max_schedules);
  const std::scoped_lock lock(mutex);
  chosen = options;
}

int detail::emulated::multiprocessors(void* /*stream*/) { return emulator_options().multiprocessors; }

arch::Target detail::emulated::emulated_target(arch::Target target) {
  using enum arch::Target;
  return arch::is_amd(target) ? gfx942 : allowed_capability(90) == 90 ? sm90 : sm80;
}

}  // namespace estoc
