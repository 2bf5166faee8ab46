// The three passes of a convolution as batches of products.
#pragma once

#include "device/cpu/windows.hpp"

namespace estoc::detail::cpu {

// Along one axis: item i has the index first + i * step.
struct Progression {
  i64 count, first = 0, step = 1;

  i64 operator[](i64 i) const { return first + i * step; }
  [[nodiscard]] Progression part(i64 from, i64 items) const { return {items, (*this)[from], step}; }
};

// Pixel i and tap j meet at the index origin + i * per_pixel + j * per_tap.
struct Sliding {
  i64 pixels, taps, origin, per_pixel, per_tap;
};

// A pass along one axis: the items of the result, those of the weights that they meet, and where both meet the image.
// In wgrad, dy plays the weights.
struct AxisProduct {
  Progression pixels, taps;
  Sliding in_image;
};

// Only dgrad has residues other than 0.
inline i64 residues_of(const ConvAxis& axis) { return std::min(axis.stride, axis.size); }
AxisProduct axis_product(ConvPass pass, const ConvAxis& axis, i64 residue);

// d (M, N) = a (M, K) * transposed b (N, K). The epilogue's sources go as d does.
struct ConvProduct {
  Windows a, b, d;
};

// There is a product for each group. A strided dgrad has one for each residue of its pixels too, since each meets
// other taps; the sizes are then those of the largest.
Sizes conv_sizes(const ConvShape& shape);
ConvProduct conv_product(const ConvShape& shape, i64 index);

}  // namespace estoc::detail::cpu
