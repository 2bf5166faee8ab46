// Chooses the shape of a tensor-core instruction. Plain C++, for the host too.
#pragma once

#include <estoc/arch/target.hpp>
#include <estoc/core/config.hpp>

namespace estoc {

// The fastest tensor-core instruction for these types that divides `tile`, or all zeros if there is none.
ESTOC_HOST_DEVICE constexpr TileShape best_instruction(arch::Target target, DType a, DType b, DType sum,
                                                       TileShape tile = {},
                                                       arch::Combine combine = arch::Combine::multiply_add) {
  const int n = is_amd(target) ? 16 : 8;
  for (int m = 16; m >= n; m /= 2)
    for (int k = 256 / bits_in(a); k >= 4; k /= 2)
      if (tile.m % m == 0 && tile.n % n == 0 && tile.k % k == 0 && has_mma(target, {a, b, sum, m, n, k, combine}))
        return {m, n, k};
  return {};
}

}  // namespace estoc
