// The three passes of a convolution as batches of implicit GEMMs.
#pragma once

#include "device/cpu/windows.hpp"

namespace estoc::detail::cpu {

// Along one axis: item i has the index first + i * step.
struct Progression {
  i64 count, first = 0, step = 1;

  i64 operator[](i64 i) const { return first + i * step; }
  [[nodiscard]] Progression part(i64 from, i64 items) const { return {items, (*this)[from], step}; }
};

// Pixel i and tap j read the image at the index origin + i * per_pixel + j * per_tap.
struct Sliding {
  i64 pixels, taps, origin, per_pixel, per_tap;
};

// A pass along one axis: the pixels of the result, the taps of the weights, and the index in the image for each pair of
// them. In wgrad the result is the filter, and dy takes the role of the weights.
struct AxisProduct {
  Progression pixels, taps;
  Sliding in_image;
};

using AxisProducts = std::array<AxisProduct, 3>;  // along D, H and W

// A strided dgrad splits into stride phases. The other passes have only phase 0.
i64 stride_phases(const ConvShape& shape);
AxisProduct axis_product(ConvPass pass, const ConvAxis& axis, i64 phase);
AxisProducts axis_products(const ConvShape& shape, ConvPass pass, i64 phase);

// d (M, N) = a (M, K) * transposed b (N, K). The epilogue's sources are indexed like d.
struct ConvProduct {
  Windows a, b, d;
};

// There is a GEMM for each group. A strided dgrad has one for each stride phase too, since each phase uses other taps;
// the sizes are then those of the largest.
Sizes conv_sizes(const ConvShape& shape);
ConvProduct conv_product(const ConvShape& shape, i64 index);

}  // namespace estoc::detail::cpu
