// Host only: the product that a kernel makes of a convolution.
#pragma once

#include <numeric>

#include <estoc/kernel/spec.hpp>
#include <estoc/op/conv_shape.hpp>
#include <estoc/operand/windows.hpp>

namespace estoc::detail {

// The windows over x. The walk takes in `extra` more positions at the end of each row.
inline WindowAxis forward_axis(const ConvAxis& axis, int extra = 0) {
  const int positions = int(axis.outputs()) + extra;
  return {.size = int(axis.size),
          .positions = Divisor(positions),
          .lower = int(-axis.padding),
          .stride = positions == 1 ? 1 : int(axis.stride),
          .taps = {int(axis.taps), 0, 0},
          .tap_count = Divisor(u32(axis.taps)),
          .offset_step = int(axis.dilation),
          .tap_step = 1,
          .stride_phases = {},
          .tap_period = {},
          .longest_runs = 1,
          .dilation = 0,
          .bias = 0,
          .result_size = int(axis.outputs())};
}

// The windows over dy. Row h of dx reads it at (h + padding - tap * dilation) / stride, for the taps that make that
// whole. One walk, from the furthest that any of them reaches back, serves all the stride phases.
inline WindowAxis backward_axis(const ConvAxis& axis, bool stride_phases, int extra = 0) {
  const i64 common = std::gcd(axis.stride, axis.dilation), period = axis.stride / common;
  const i64 longest = ceil_div(axis.taps, period), ahead = ceil_div(axis.padding, axis.stride);
  const i64 bias = ahead * axis.stride - axis.padding, greatest_offset = (axis.span() - 1 + bias) / axis.stride;
  WindowAxis result{.size = int(axis.outputs()),
                    .positions = Divisor(u32(std::max(ceil_div(axis.size, axis.stride), 1LL) + extra)),
                    .lower = int(ahead - greatest_offset),
                    .stride = 1,
                    .taps = {int(longest), int(greatest_offset), 0},
                    .tap_count = Divisor(u32(longest)),
                    .offset_step = int(axis.dilation / common),
                    .tap_step = int(-period),
                    .stride_phases = Divisor(u32(axis.stride)),
                    .tap_period = Divisor(u32(period)),
                    .longest_runs = int(axis.taps - (longest - 1) * period),
                    .dilation = int(axis.dilation),
                    .bias = int(bias),
                    .result_size = int(axis.size)};
  if (!stride_phases) result.taps = result.taps_of(0);
  return result;
}

inline i64 upper_corner(const WindowAxis& axis) {
  return axis.lower + (axis.positions.value - 1LL) * axis.stride - (axis.size - 1);
}

// The channels that go with each tap.
inline i64 tap_channels(const ConvShape& shape) {
  return shape.pass == ConvPass::dgrad ? shape.filters : shape.channels;
}

// A few channels would leave most of each TMA load empty. Unfolded, a pixel holds those of all the taps along H, and so
// the taps along W follow each other in memory: a window is one pixel of many channels, which overlaps the next.
inline bool unfolds(const ConvShape& shape, const KernelSpec& spec) {
  return spec.uses_wgmma() && !spec.variant.conv.reuses_taps && shape.pass != ConvPass::dgrad && shape.groups == 1 &&
         shape.channels * spec.inputs.bytes() <= 16 && shape.w.taps > 1 && shape.w.dilation == 1 &&
         shape.h.taps * shape.channels * spec.inputs.bytes() <= 128 && shape.w.size + 2 * shape.w.padding < 1 << 24;
}
inline i64 unfolded_pitch(const ConvShape& shape, const KernelSpec& spec) {
  return round_up<i64>(shape.h.taps * shape.channels, spec.inputs.in_bytes(16));
}
// TMA is slow to fill a line up with zeros, so the last line of a window starts early enough to end with it, and the
// filter has zeros for what is loaded twice. wgrad loads on past the window instead, and drops those sums.
inline i64 unfolded_overlap(const ConvShape& shape, const KernelSpec& spec) {
  const i64 window = shape.w.taps * unfolded_pitch(shape, spec), line = spec.inputs.in_bytes(128);
  return window > line || shape.pass == ConvPass::wgrad ? round_up(window, line) - window : 0;
}
inline i64 unfolded_width(const ConvAxis& axis) { return (axis.outputs() - 1) * axis.stride + axis.taps; }

struct ImplicitGemm {
  ConvShape shape;  // after any unfolding
  Windows windows;
  i64 m, n, k;  // of one group; with stride phases, of the deepest
  i64 stride_phases;

  // For a completed spec.
  ImplicitGemm(const ConvShape& given, const KernelSpec& spec) : shape(given) {
    if (unfolds(given, spec)) {
      shape.channels = given.w.taps * unfolded_pitch(given, spec) + unfolded_overlap(given, spec);
      shape.h = {given.h.outputs(), 1, 0, 1, 1};
      shape.w = {given.w.outputs(), 1, 0, 1, 1};
    }
    const ConvVariant conv = spec.variant.conv;
    const bool dgrad = shape.pass == ConvPass::dgrad, wgrad = shape.pass == ConvPass::wgrad;
    const int together = conv.reuses_taps ? reused_taps : 1;
    const bool by_stages = !wgrad && spec.config.addressing <= Addressing::optimized;
    const int unit = spec.uses_wgmma() ? spec.inputs.in_bytes(128)
                     : by_stages       ? spec.config.tile.k
                                       : spec.config.alignment;
    const i64 pitch = together * round_up<i64>(tap_channels(shape), std::max(unit, 1));
    windows = {dgrad ? backward_axis(shape.h, conv.stride_phases) : forward_axis(shape.h),
               dgrad ? backward_axis(shape.w, conv.stride_phases, together - 1) : forward_axis(shape.w, together - 1),
               int(shape.images), int(tap_channels(shape)), Divisor(std::max(u32(pitch), 1U))};
    if (conv.reuses_taps) windows.w.tap_count = Divisor(windows.w.taps.count = 1);
    const i64 positions = shape.images * windows.h.positions.value * windows.w.positions.value;
    const i64 depth = i64(windows.h.taps.count) * windows.w.taps.count * pitch;
    m = wgrad ? shape.filters : positions;
    n = wgrad ? depth : dgrad ? shape.channels : shape.filters;
    k = product(given.a_extents()) == 0 || product(given.b_extents()) == 0 ? 0 : wgrad ? positions : depth;
    stride_phases = i64(windows.h.stride_phases.value) * windows.w.stride_phases.value;
  }

  // Whether an im2col map can walk the windows.
  [[nodiscard]] bool suits_tma() const {
    using Walk = arch::Im2colWalk;
    const auto fits = [&](const WindowAxis& axis, const ConvAxis& conv) {
      const i64 greatest_offset =
          shape.pass == ConvPass::dgrad ? (conv.span() - 1 + axis.bias) / conv.stride : conv.span() - 1;
      return std::min<i64>(axis.lower, upper_corner(axis)) >= Walk::least_corner &&
             std::max<i64>(axis.lower, upper_corner(axis)) <= Walk::most_corner && axis.stride <= Walk::most_stride &&
             greatest_offset <= Walk::most_offset;
    };
    return fits(windows.h, shape.h) && fits(windows.w, shape.w);
  }
};

}  // namespace estoc::detail
