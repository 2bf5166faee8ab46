// The three passes of a convolution as batches of products.
#pragma once

#include "cpu/windows.hpp"

namespace estoc::detail::cpu {

// d (M, N) = a (M, K) * transposed b (N, K). The epilogue's sources go as d does.
struct ConvProduct {
  Windows a, b, d;
};

// There is a product for each group. A strided dgrad has one for each residue of its pixels too, since each meets
// other taps; the sizes are then those of the largest.
Sizes conv_sizes(const ConvShape& shape);
ConvProduct conv_product(const ConvShape& shape, i64 index);

}  // namespace estoc::detail::cpu
