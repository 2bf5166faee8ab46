#pragma once

#include <estoc/kernel/geometry.hpp>

namespace estoc::detail {

inline constexpr int gfx942_capability = 942;

// All that planning knows of a GPU, or of the part of it that a context has.
struct Hardware {
  int capability;  // of the kernels that it may run, as 10 * major + minor, or `gfx942_capability`
  int multiprocessors;
  int shared_bytes;         // that one block can have
  double bytes_per_us;      // of memory, at the peak
  int largest_cluster = 8;  // of blocks that each fill a multiprocessor; only Hopper's kernels use clusters

  [[nodiscard]] bool has_wgmma() const { return capability == 90; }
  [[nodiscard]] arch::Target target() const {
    using enum arch::Target;
    return capability == gfx942_capability ? gfx942 : capability >= 90 ? sm90 : capability == 89 ? sm89 : sm80;
  }
  bool operator==(const Hardware&) const = default;
};

// An H100 SXM, an A100 or an MI300X, for the emulator and for planning with no card.
inline Hardware typical_hardware(int capability) {
  if (capability == gfx942_capability) return {capability, 304, 65536, 5.3e6};
  return capability == 90 ? Hardware{90, 132, hopper_shared_bytes, 3.35e6} : Hardware{80, 108, 166912, 2.04e6};
}

}  // namespace estoc::detail
