// Multiplies one stage with wgmma. A warp holds its part of the tile as slabs of 16 rows, and in a slab lane l holds in
// value i row l/4 + 8(i/2 % 2) and column 8(i/4) + 2(l % 4) + i % 2.
#pragma once

#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

// A warpgroup takes `slabs` times 64 rows, and all columns.
template <class ATile, class BTile, int slabs> struct WarpgroupMma {
  using A = typename ATile::Element;
  using Accumulators = SumOf<A>[slabs][BTile::extent / 2];

  u32 warp;  // among the warps that share the tile

  [[nodiscard]] ESTOC_DEVICE int first_row() const { return warp / 4 * slabs * 64 + warp % 4 * 16; }

  // Starts one group of multiplies; `accumulate` false overwrites the sums, which saves clearing them.
  ESTOC_DEVICE void start(Accumulators& sums, ATile a, BTile b, bool accumulate) const {
    a.base += ATile::offset(warp / 4 * slabs * 64, 0);
    arch::wgmma_fence();
    ESTOC_UNROLL
    for (int slab = 0; slab < slabs; ++slab) {
      ESTOC_UNROLL
      for (int k = 0; k < ATile::depth; k += 32 / sizeof(A))
        arch::wgmma<A, ATile::major, BTile::major, typename BTile::Element>(sums[slab], a.descriptor(64 * slab, k),
                                                                            b.descriptor(0, k), accumulate || k > 0);
    }
    arch::wgmma_commit();
  }

  ESTOC_DEVICE static void wait_for_all_but_last() { arch::wgmma_wait<1>(); }
  ESTOC_DEVICE static void wait_for_all(Accumulators& sums) {
    arch::wgmma_wait<0>();
    ESTOC_UNROLL
    for (auto& slab : sums) arch::wgmma_pin(slab);
  }
};

}  // namespace estoc::detail
