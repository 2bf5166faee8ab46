#include "device/cpu/conv_products.hpp"

#include <numeric>
#include <utility>

namespace estoc::detail::cpu {
namespace {

// The im2col matrix: rows are (image, pixel), and columns (tap, channel).
Windows windows_of(i64 images, const AxisProducts& axes, const Progression& channels) {
  const Sliding &d = axes[0].in_image, &h = axes[1].in_image, &w = axes[2].in_image;
  return {{images, d.pixels, h.pixels, w.pixels},
          {d.taps, h.taps, w.taps, channels.count},
          {{{0, {1, 0, 0, 0}, {}},
            {d.origin, {0, d.per_pixel, 0, 0}, {d.per_tap, 0, 0, 0}},
            {h.origin, {0, 0, h.per_pixel, 0}, {0, h.per_tap, 0, 0}},
            {w.origin, {0, 0, 0, w.per_pixel}, {0, 0, w.per_tap, 0}},
            {channels.first, {}, {0, 0, 0, 1}}}}};
}

// An image as a matrix: rows are (image, pixel), and columns channels.
Windows pixels_of(i64 images, AxisProducts axes, const Progression& channels) {
  for (AxisProduct& axis : axes) axis.in_image = {axis.pixels.count, 1, axis.pixels.first, axis.pixels.step, 0};
  return windows_of(images, axes, channels);
}

// The weights as a matrix: rows are filters and columns (tap, channel), or for dgrad channels and (tap, filter).
Windows weights_of(const ConvShape& shape, const AxisProducts& axes, const Progression& filters) {
  const Progression &d = axes[0].taps, &h = axes[1].taps, &w = axes[2].taps;
  const bool dgrad = shape.pass == ConvPass::dgrad;
  const auto last_digit = [](i64 first, bool of_row) {
    return Affine{first, {0, 0, 0, of_row ? 1 : 0}, {0, 0, 0, of_row ? 0 : 1}};
  };
  return {{1, 1, 1, dgrad ? shape.channels : filters.count},
          {d.count, h.count, w.count, shape.tap_channels()},
          {{last_digit(filters.first, !dgrad),
            {d.first, {}, {d.step, 0, 0, 0}},
            {h.first, {}, {0, h.step, 0, 0}},
            {w.first, {}, {0, 0, w.step, 0}},
            last_digit(0, dgrad)}}};
}

i64 axis_phases(const ConvAxis& axis) { return std::min(axis.stride, axis.size); }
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
  if (pass == ConvPass::fprop)
    return {{axis.outputs()}, {axis.taps}, {axis.outputs(), axis.taps, -axis.padding, axis.stride, axis.dilation}};
  return {{axis.taps}, {axis.outputs()}, {axis.taps, axis.outputs(), -axis.padding, axis.dilation, axis.stride}};
}

i64 stride_phases(const ConvShape& shape) { return shape.pass == ConvPass::dgrad ? shape.product_of(axis_phases) : 1; }

AxisProducts axis_products(const ConvShape& shape, ConvPass pass, i64 phase) {
  const std::array axes = three_axes(shape);
  AxisProducts products;
  for (int i = 2; i >= 0; --i) {
    const i64 phases = pass == ConvPass::dgrad ? axis_phases(axes[i]) : 1;
    products[i] = axis_product(pass, axes[i], std::exchange(phase, phase / phases) % phases);
  }
  return products;
}

ConvProduct conv_product(const ConvShape& shape, i64 index) {
  const i64 group = index % shape.groups, phase = index / shape.groups;
  const Progression channels{shape.channels, group * shape.channels}, filters{shape.filters, group * shape.filters};
  const bool dgrad = shape.pass == ConvPass::dgrad;
  // wgrad has the three matrices of fprop, in other roles.
  const AxisProducts axes = axis_products(shape, dgrad ? ConvPass::dgrad : ConvPass::fprop, phase);
  const Windows windows = windows_of(shape.images, axes, dgrad ? filters : channels);
  const Windows weights = weights_of(shape, axes, filters);
  const Windows pixels = pixels_of(shape.images, axes, dgrad ? channels : filters);
  return shape.pass == ConvPass::wgrad ? ConvProduct{pixels.transposed(), windows.transposed(), weights}
                                       : ConvProduct{windows, weights, pixels};
}

Sizes conv_sizes(const ConvShape& shape) {
  const ConvProduct first = conv_product(shape, 0);
  const i64 m = count_of(first.d.rows), n = count_of(first.d.columns);
  if (shape.pass != ConvPass::dgrad) return {shape.groups, m, n, count_of(first.a.columns)};
  // The first stride phase has the most pixels, but perhaps not the most taps.
  const auto max_taps = [](const ConvAxis& axis) { return ceil_div(axis.taps, tap_step(axis)); };
  return {shape.groups * stride_phases(shape), m, n, shape.product_of(max_taps) * shape.filters};
}

}  // namespace estoc::detail::cpu
