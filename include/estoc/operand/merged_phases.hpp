// A strided dgrad whose stride phases lie side by side along N; see `with_merged_phases` in operand/implicit_gemm.hpp.
// Plain C++, for the host too.
#pragma once

#include <estoc/operand/windows.hpp>

namespace estoc::detail {

// A phase is the place of a pixel within its stride. Phases and taps each count through all the axes, with W fastest.
struct MergedPhases {
  struct Axis {
    Divisor stride{}, merged_taps{};
    int bias = 0;  // what rounds the padding up to whole strides
    int taps = 1, size = 1;
  };
  Axis axes[3];  // W first
  Divisor channels{};

  // The filter's tap that a merged tap holds for a phase, or -1 for none.
  [[nodiscard]] ESTOC_HOST_DEVICE int tap_of(u32 phase, u32 merged_tap) const {
    int tap = 0, pitch = 1;
    ESTOC_UNROLL
    for (const Axis& axis : axes) {
      const auto [outer_phase, place] = axis.stride.divide(phase);
      const auto [outer_tap, step] = axis.merged_taps.divide(merged_tap);
      const u32 index = step * axis.stride.value + place - axis.bias;
      if (index >= u32(axis.taps)) return -1;
      tap += int(index) * pitch;
      pitch *= axis.taps;
      phase = outer_phase;
      merged_tap = outer_tap;
    }
    return tap;
  }
};

// Like ResultPixels, for a position's pixel of any phase.
template <RowScatter scatter> struct MergedPhasePixels {
  const Windows& windows;
  const MergedPhases& phases;

  ESTOC_HOST_DEVICE ResultRow operator()(int position, u32 phase = 0) const {
    const Pixel at = windows.position<scatter.rank>(position);
    const int indices[] = {at.w, at.h, at.d};
    u32 row = 0, pitch = 1;
    bool exists = true;
    ESTOC_UNROLL
    for (int i = 0; i < scatter.rank; ++i) {
      const MergedPhases::Axis& axis = phases.axes[i];
      const auto [outer_phase, place] = axis.stride.divide(phase);
      const u32 pixel = indices[i] * axis.stride.value + place;
      exists &= pixel < u32(axis.size);
      row += pixel * pitch;
      pitch *= axis.size;
      phase = outer_phase;
    }
    return {scatter.per_image ? at.image : 0, exists ? int(scatter.per_image ? row : row + at.image * pitch) : -1};
  }
};

}  // namespace estoc::detail
