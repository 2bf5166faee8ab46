#pragma once

#include <estoc/kernel/geometry.hpp>

namespace estoc::detail {

// All that planning knows of a GPU.
struct Hardware {
  int capability;  // of the kernels that it may run, as 10 * major + minor
  int multiprocessors;
  int shared_bytes;     // that one block can have
  double bytes_per_us;  // of memory, at the peak

  [[nodiscard]] bool has_wgmma() const { return capability == 90; }
  bool operator==(const Hardware&) const = default;
};

// An H100 SXM or an A100, for the emulator and for planning with no card.
inline Hardware typical_hardware(int capability) {
  return capability == 90 ? Hardware{90, 132, hopper_shared_bytes, 3.35e6} : Hardware{80, 108, 166912, 2.04e6};
}

}  // namespace estoc::detail
