// The block of the depthwise kernel, and the pixels that a thread holds. Plain C++, for the host too.
#pragma once

#include <estoc/spec/kernel_spec.hpp>

namespace estoc::detail {

inline constexpr int depthwise_threads = 128, depthwise_max_lanes = 32;

ESTOC_HOST_DEVICE constexpr int taps_of(const StencilSpec& stencil) {
  return stencil.d.taps * stencil.h.taps * stencil.w.taps;
}

// Neighbouring threads take neighbouring pixels where those are contiguous, and otherwise neighbouring channels.
ESTOC_HOST_DEVICE constexpr bool threads_run_along_rows(const StencilSpec& stencil) {
  return stencil.x_vector != 0 && stencil.y_vector != 0;
}

// Taps pass through shared memory: those of each lane on their way in, or in wgrad those of each thread on their way
// out. A pitch of an odd number of 16-byte vectors has no bank conflicts.
ESTOC_HOST_DEVICE constexpr int depthwise_shared_pitch(const KernelSpec& spec) {
  const int vector = 16 / size_of(spec.accumulator());
  return (ceil_div(taps_of(spec.conv.stencil) * spec.alignment, vector) | 1) * vector;
}

ESTOC_HOST_DEVICE constexpr int floor_div(int value, int divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

// One axis of a convolution. The targets stay in registers while the sources stream through: the targets are y and the
// sources x, or `backward`, in dgrad, the reverse.
struct TapMap {
  StencilAxis stencil;
  bool backward;
  int padding;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int x_of(int y, int tap) const {
    return y * stencil.stride + tap * stencil.dilation - padding;
  }
  // Negative if there is none.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int y_of(int x, int tap) const {
    const int strided = x - x_of(0, tap);
    return strided % stencil.stride == 0 ? strided / stencil.stride : -1;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int source(int target, int tap) const {
    return backward ? y_of(target, tap) : x_of(target, tap);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int target(int source, int tap) const {
    return backward ? x_of(source, tap) : y_of(source, tap);
  }
};

// One axis of the pixels of one step, counted from the thread's corner. Its `padding` says where that corner lies.
struct PatchAxis : TapMap {
  int first_source, last_source;
  int targets;   // that are in registers
  int finished;  // of those, the first ones, which no later step adds to

  // Whether the tap connects the source to a target in registers.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool connects(int source, int tap) const {
    return u32(target(source, tap)) < u32(targets);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool reads(int source) const {
    bool any = false;
    ESTOC_UNROLL
    for (int tap = 0; tap < stencil.taps; ++tap) any = any || connects(source, tap);
    return any;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int sources() const { return last_source - first_source + 1; }
};

ESTOC_HOST_DEVICE constexpr int reach_of(StencilAxis axis) { return (axis.taps - 1) * axis.dilation; }
// The rows of y, beyond a step's own, that share sources with it.
ESTOC_HOST_DEVICE constexpr int halo_of(StencilAxis axis) { return reach_of(axis) / axis.stride; }

// Along W a step loads all the sources of its targets.
ESTOC_HOST_DEVICE constexpr PatchAxis patch_columns(const ConvSpec& conv, int extent) {
  const StencilAxis w = conv.stencil.w;
  const int phase = conv.stencil.padding_phase, xs = extent * w.stride;
  if (conv.pass != ConvPass::dgrad)
    return {{w, false, phase}, -phase, xs - w.stride + reach_of(w) - phase, extent, extent};
  return {{w, true, phase}, -floor_div(reach_of(w) - phase, w.stride), (xs - 1 + phase) / w.stride, xs, xs};
}

// Along H it loads only the rows that the steps before it have not, and keeps the targets that the next ones add to.
ESTOC_HOST_DEVICE constexpr PatchAxis patch_rows(const ConvSpec& conv, int extent) {
  const StencilAxis h = conv.stencil.h;
  const int overlap = reach_of(h) + 1 - h.stride, xs = extent * h.stride;
  if (conv.pass != ConvPass::dgrad) return {{h, false, overlap}, 0, xs - 1, extent + halo_of(h), extent};
  return {{h, true, 0}, 0, extent - 1, xs + greater(overlap, 0), xs};
}

}  // namespace estoc::detail
