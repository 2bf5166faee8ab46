// Host only: a convolution as an implicit GEMM.
//
//   pass    M           N                  K                  A        B
//   fprop   y's pixels  filters            taps and channels  x        w
//   dgrad   x's pixels  channels           taps and filters   dy       w
//   wgrad   filters     taps and channels  y's pixels         dy       x
#pragma once

#include <numeric>

#include <estoc/operand/windows.hpp>
#include <estoc/spec/conv_shape.hpp>
#include <estoc/spec/kernel_spec.hpp>

namespace estoc::detail {

// The windows over x, for fprop and wgrad. Tap reuse adds `extra` positions at the end of each row.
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
          .longest_phases = 1,
          .dilation = 0,
          .bias = 0,
          .result_size = int(axis.outputs())};
}

// The windows over dy, for dgrad. Row h of dx reads dy at (h + padding - tap * dilation) / stride, for the taps that
// make that an integer. All stride phases share one im2col traversal, which starts at the lowest row that any of them
// reads.
inline WindowAxis backward_axis(const ConvAxis& axis, bool stride_phases, int extra = 0) {
  const i64 common = std::gcd(axis.stride, axis.dilation), period = axis.stride / common;
  const i64 longest = ceil_div(axis.taps, period), padding_steps = ceil_div(axis.padding, axis.stride);
  const i64 bias = padding_steps * axis.stride - axis.padding, max_offset = (axis.span() - 1 + bias) / axis.stride;
  WindowAxis result{.size = int(axis.outputs()),
                    .positions = Divisor(u32(std::max(ceil_div(axis.size, axis.stride), 1LL) + extra)),
                    .lower = int(padding_steps - max_offset),
                    .stride = 1,
                    .taps = {int(longest), int(max_offset), 0},
                    .tap_count = Divisor(u32(longest)),
                    .offset_step = int(axis.dilation / common),
                    .tap_step = int(-period),
                    .stride_phases = Divisor(u32(axis.stride)),
                    .tap_period = Divisor(u32(period)),
                    .longest_phases = int(axis.taps - (longest - 1) * period),
                    .dilation = int(axis.dilation),
                    .bias = int(bias),
                    .result_size = int(axis.size)};
  if (!stride_phases) result.taps = result.taps_of(0);
  return result;
}

inline i64 upper_corner(const WindowAxis& axis) {
  return axis.lower + (axis.positions.value - 1LL) * axis.stride - (axis.size - 1);
}

// A few channels would leave most of each TMA row empty. So the `unfold` kernel copies x with the channels of all the
// taps along H in each pixel. The taps along W then follow each other in memory, and a window is one long pixel that
// overlaps the next.
struct Unfolding {
  i64 pixel_pitch = 0;  // 0 without unfolding
  i64 overlap = 0;      // what rounds a window up to whole stages; see HopperConvRules::unfolding
  i64 stage_k = 0;

  [[nodiscard]] bool exists() const { return pixel_pitch != 0; }
};

// The pixels along W that the windows reach, padding included.
inline i64 unfolded_width(const ConvAxis& axis) { return (axis.outputs() - 1) * axis.stride + axis.taps; }

// Small groups would leave most of a tile empty. So `count` of them run as one, with a filter that is block-diagonal.
// The last may be short of some.
inline ConvShape with_merged_groups(ConvShape shape, i64 count) {
  shape.groups = ceil_div(shape.groups, count);
  shape.channels *= count;
  shape.filters *= count;
  return shape;
}

// So would the few channels of a strided dgrad, and each stride phase would load dy again. So the pixels of one stride
// count as the channels of one pixel. That leaves a dgrad with no stride, whose filter has zeros where a phase lacks a
// tap. An axis with a stride must have no dilation.
inline ConvShape with_merged_phases(ConvShape shape) {
  shape.channels *= shape.strides();
  for (ConvAxis& axis : std::span(shape.axis).first(shape.rank)) {
    if (axis.stride == 1) continue;
    const i64 size = ceil_div(axis.size, axis.stride), padding = ceil_div(axis.padding, axis.stride);
    const i64 taps = ceil_div(axis.taps + padding * axis.stride - axis.padding, axis.stride);
    axis = {size, taps, padding, 1, 1, axis.outputs() - 1 + taps - padding - size};
  }
  return shape;
}

struct ImplicitGemm {
  ConvShape shape;
  Unfolding unfolding;
  i64 merged_groups;
  ConvShape loaded;  // what the kernel sees: merged groups or phases, or after unfolding, 1x1 windows
  Windows windows;
  i64 m, n, k;  // of one loaded group; with stride phases, of the phase with the most taps
  i64 stride_phases;

  // Each tap's channels are padded to `channel_multiple`.
  ImplicitGemm(const ConvShape& given, const ConvSpec& conv, int channel_multiple, Unfolding unfold = {},
               i64 merged = 1)
      : shape(given), unfolding(unfold), merged_groups(merged), loaded(with_merged_groups(given, merged)) {
    if (conv.merges_phases) loaded = with_merged_phases(given);
    if (unfolding.exists()) {
      loaded.channels = shape.w().taps * unfolding.pixel_pitch + unfolding.overlap;
      for (ConvAxis& axis : std::span(loaded.axis).subspan(loaded.rank - 2, 2))
        axis = ConvAxis::pointwise(axis.outputs());
    }
    const bool dgrad = shape.pass == ConvPass::dgrad, wgrad = shape.pass == ConvPass::wgrad;
    const int stage_taps = conv.reuses_taps ? reused_taps : 1;
    const i64 pitch = stage_taps * round_up<i64>(loaded.tap_channels(), std::max(channel_multiple, 1));
    const auto windows_along = [&](const ConvAxis& axis, int extra) {
      return dgrad ? backward_axis(axis, conv.stride_phases, extra) : forward_axis(axis, extra);
    };
    windows = {.d = windows_along(loaded.d(), 0),
               .h = windows_along(loaded.h(), 0),
               .w = windows_along(loaded.w(), stage_taps - 1),
               .images = int(shape.images),
               .channels = int(loaded.tap_channels()),
               .k_per_tap = Divisor(std::max(u32(pitch), 1U)),
               .filter_height = int(loaded.h().taps)};
    if (conv.reuses_taps) windows.w.tap_count = Divisor(windows.w.taps.count = 1);
    const i64 positions = shape.images * product_of([](const WindowAxis& axis) -> i64 { return axis.positions.value; });
    const i64 taps_and_channels = taps_along_k() * pitch;
    m = wgrad ? loaded.filters : positions;
    n = wgrad ? taps_and_channels : loaded.result_channels();
    k = product(shape.a_extents()) == 0 || product(shape.b_extents()) == 0 ? 0 : wgrad ? positions : taps_and_channels;
    stride_phases = product_of([](const WindowAxis& axis) -> i64 { return axis.stride_phases.value; });
  }

  // Whose groups are the matrices of the result.
  [[nodiscard]] ConvShape stored() const { return with_merged_groups(shape, merged_groups); }

  // Reused taps count as one. With stride phases, those of the phase that has the most.
  [[nodiscard]] i64 taps_along_k() const {
    return product_of([](const WindowAxis& axis) -> i64 { return axis.taps.count; });
  }

  // Whether the windows are within the limits of an im2col tensor map.
  [[nodiscard]] bool suits_tma() const {
    using Walk = arch::Im2colWalk;
    const auto fits = [&](const WindowAxis& axis, const ConvAxis& conv) {
      const i64 max_offset =
          shape.pass == ConvPass::dgrad ? (conv.span() - 1 + axis.bias) / conv.stride : conv.span() - 1;
      return Walk::is_corner(axis.lower, shape.rank) && Walk::is_corner(upper_corner(axis), shape.rank) &&
             axis.stride <= Walk::max_stride && max_offset <= Walk::max_offset(shape.rank);
    };
    return fits(windows.d, loaded.d()) && fits(windows.h, loaded.h()) && fits(windows.w, loaded.w());
  }

 private:
  [[nodiscard]] i64 product_of(i64 (*value)(const WindowAxis&)) const {
    return value(windows.d) * value(windows.h) * value(windows.w);
  }
};

}  // namespace estoc::detail
