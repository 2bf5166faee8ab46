// Multiplies one stage into a warp's accumulators. Both forms hold a warp's part of the tile as slabs of 16 rows, and
// in a slab lane l holds in value i row l/4 + 8(i/2 % 2) and column 8(i/4) + 2(l % 4) + i % 2.
#pragma once

#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

// wgmma. A warpgroup takes `slabs` times 64 rows, and all columns.
template <class ATile, class BTile, int slabs> struct WarpgroupMma {
  using Accumulators = float[slabs][BTile::extent / 2];

  u32 warp;  // among the warps that share the tile

  [[nodiscard]] ESTOC_DEVICE int first_row() const { return warp / 4 * slabs * 64 + warp % 4 * 16; }
  [[nodiscard]] ESTOC_DEVICE static int first_column() { return 0; }

  // Starts one group of multiplies; `accumulate` false overwrites the sums, which saves clearing them.
  ESTOC_DEVICE void start(Accumulators& sums, ATile a, BTile b, bool accumulate) const {
    a.base += ATile::offset(warp / 4 * slabs * 64, 0);
    arch::wgmma_fence();
    ESTOC_UNROLL
    for (int slab = 0; slab < slabs; ++slab) {
      ESTOC_UNROLL
      for (int k = 0; k < ATile::depth; k += 16)
        arch::wgmma<typename ATile::Element, ATile::major, BTile::major>(sums[slab], a.descriptor(64 * slab, k),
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

// mma.sync. A warp takes `slabs` times 16 rows by `columns`.
template <class ATile, class BTile, int slabs, int columns> struct WarpMma {
  using Accumulators = float[slabs][columns / 2];
  static constexpr int warps_across = BTile::extent / columns;

  u32 warp;

  [[nodiscard]] ESTOC_DEVICE int first_row() const { return warp / warps_across * slabs * 16; }
  [[nodiscard]] ESTOC_DEVICE int first_column() const { return warp % warps_across * columns; }

  ESTOC_DEVICE void accumulate(Accumulators& sums, ATile a, BTile b) const {
    const u32 matrix = arch::lane_index() / 8;
    ESTOC_UNROLL
    for (int k = 0; k < ATile::depth; k += 16) {
      u32 a_fragments[slabs][4];
      ESTOC_UNROLL
      for (int slab = 0; slab < slabs; ++slab)
        load(a_fragments[slab], a, first_row() + 16 * slab + matrix % 2 * 8, k + matrix / 2 * 8);
      ESTOC_UNROLL
      for (int column = 0; column < columns; column += 16) {
        u32 b_pair[4];
        load(b_pair, b, first_column() + column + matrix / 2 * 8, k + matrix % 2 * 8);
        ESTOC_UNROLL
        for (int slab = 0; slab < slabs; ++slab) {
          multiply(&sums[slab][column / 2], a_fragments[slab], {b_pair[0], b_pair[1]});
          multiply(&sums[slab][column / 2 + 4], a_fragments[slab], {b_pair[2], b_pair[3]});
        }
      }
    }
  }

 private:
  // Each lane names the corner of the 8x8 matrix that its group of eight lanes addresses.
  template <class Tile> ESTOC_DEVICE static void load(u32 (&to)[4], Tile tile, u32 mn, u32 k) {
    const u32 line = arch::lane_index() % 8;
    if constexpr (Tile::major == arch::Major::k)
      arch::ldmatrix(to, tile.address(mn + line, k));
    else
      arch::ldmatrix<true>(to, tile.address(mn, k + line));
  }

  ESTOC_DEVICE static void multiply(float* sums, const u32 (&a)[4], const u32 (&b)[2]) {
    arch::mma_m16n8k16<typename ATile::Element>(*reinterpret_cast<float(*)[4]>(sums), a, b);
  }
};

}  // namespace estoc::detail
