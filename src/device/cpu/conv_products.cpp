#include "device/cpu/conv_products.hpp"

#include <numeric>

namespace estoc::detail::cpu {
namespace {

Sliding forward(const ConvAxis& axis) { return {axis.outputs(), axis.taps, -axis.padding, axis.stride, axis.dilation}; }

// The im2col matrix: rows are (image, height, width), and columns (tap, tap, channel).
Windows windows_of(i64 images, const Sliding& h, const Sliding& w, const Progression& channels) {
  return {{images, h.pixels, w.pixels},
          {h.taps, w.taps, channels.count},
          {{{0, {1, 0, 0}, {}},
            {h.origin, {0, h.per_pixel, 0}, {h.per_tap, 0, 0}},
            {w.origin, {0, 0, w.per_pixel}, {0, w.per_tap, 0}},
            {channels.first, {}, {0, 0, 1}}}}};
}

// An image as a matrix: rows are (image, height, width), and columns channels.
Windows pixels_of(i64 images, const Progression& h, const Progression& w, const Progression& channels) {
  return windows_of(images, {h.count, 1, h.first, h.step, 0}, {w.count, 1, w.first, w.step, 0}, channels);
}

// The weights for fprop and wgrad: rows are filters, and columns (tap, tap, channel).
Windows filters_of(const ConvShape& shape, const Progression& filters) {
  return {{1, 1, filters.count},
          {shape.h().taps, shape.w().taps, shape.channels},
          {{{filters.first, {0, 0, 1}, {}}, {0, {}, {1, 0, 0}}, {0, {}, {0, 1, 0}}, {0, {}, {0, 0, 1}}}}};
}

// The weights for dgrad: rows are channels, and columns (tap, tap, filter).
Windows channels_of(i64 channels, const Progression& h, const Progression& w, const Progression& filters) {
  return {{1, 1, channels},
          {h.count, w.count, filters.count},
          {{{filters.first, {}, {0, 0, 1}},
            {h.first, {}, {h.step, 0, 0}},
            {w.first, {}, {0, w.step, 0}},
            {0, {0, 0, 1}, {}}}}};
}

i64 tap_step(const ConvAxis& axis) { return axis.stride / std::gcd(axis.stride, axis.dilation); }

// One stride phase of dgrad: the pixels of x whose index modulo the stride is `phase`, the taps that reach them, and
// where those taps read dy.
AxisProduct phase_product(const ConvAxis& axis, i64 phase) {
  const i64 step = tap_step(axis), pixels = ceil_div(axis.size - phase, axis.stride);
  const Progression in_x{pixels, phase, axis.stride};
  for (i64 tap = 0; tap < std::min(step, axis.taps); ++tap) {
    const i64 start = phase + axis.padding - tap * axis.dilation, taps = ceil_div(axis.taps - tap, step);
    if (start % axis.stride == 0)
      return {in_x, {taps, tap, step}, {pixels, taps, start / axis.stride, 1, -step * axis.dilation / axis.stride}};
  }
  return {in_x, {0}, {pixels, 0, 0, 1, 0}};
}

}  // namespace

AxisProduct axis_product(ConvPass pass, const ConvAxis& axis, i64 phase) {
  if (pass == ConvPass::dgrad) return phase_product(axis, phase);
  if (pass == ConvPass::fprop) return {{axis.outputs()}, {axis.taps}, forward(axis)};
  return {{axis.taps}, {axis.outputs()}, {axis.taps, axis.outputs(), -axis.padding, axis.dilation, axis.stride}};
}

ConvProduct conv_product(const ConvShape& shape, i64 index) {
  const i64 group = index % shape.groups, phase = index / shape.groups;
  const Progression channels{shape.channels, group * shape.channels}, filters{shape.filters, group * shape.filters};
  if (shape.pass == ConvPass::dgrad) {
    const AxisProduct h = phase_product(shape.h(), phase / stride_phases(shape.w()));
    const AxisProduct w = phase_product(shape.w(), phase % stride_phases(shape.w()));
    return {windows_of(shape.images, h.in_image, w.in_image, filters),
            channels_of(shape.channels, h.taps, w.taps, filters),
            pixels_of(shape.images, h.pixels, w.pixels, channels)};
  }
  const Windows x = windows_of(shape.images, forward(shape.h()), forward(shape.w()), channels);
  const Windows w = filters_of(shape, filters);
  const Windows y = pixels_of(shape.images, {shape.h().outputs()}, {shape.w().outputs()}, filters);
  return shape.pass == ConvPass::fprop ? ConvProduct{x, w, y} : ConvProduct{y.transposed(), x.transposed(), w};
}

Sizes conv_sizes(const ConvShape& shape) {
  const ConvProduct first = conv_product(shape, 0);
  const i64 m = count_of(first.d.rows), n = count_of(first.d.columns);
  if (shape.pass != ConvPass::dgrad) return {shape.groups, m, n, count_of(first.a.columns)};
  // The first stride phase has the most pixels, but perhaps not the most taps.
  const auto max_taps = [](const ConvAxis& axis) { return ceil_div(axis.taps, tap_step(axis)); };
  return {shape.groups * stride_phases(shape.h()) * stride_phases(shape.w()), m, n,
          max_taps(shape.h()) * max_taps(shape.w()) * shape.filters};
}

}  // namespace estoc::detail::cpu
