// Multiplies one stage with wgmma. A warp holds its part of the tile as slabs of 16 rows, and in a slab lane l holds in
// value i row l/4 + 8(i/2 % 2) and column 8(i/4) + 2(l % 4) + i % 2.
#pragma once

#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

// A warpgroup takes `slabs` times 64 rows, and all columns. With `promoted`, each stage is summed apart, a slab at a
// time, and then added by the ordinary ALUs.
template <class ATile, class BTile, int slabs, bool promoted> struct WarpgroupMma {
  using A = typename ATile::Element;
  using Slab = SumOf<A>[BTile::extent / 2];
  using Accumulators = Slab[slabs];

  u32 warp;  // among the warps that share the tile

  [[nodiscard]] ESTOC_DEVICE int first_row() const { return warp / 4 * slabs * 64 + warp % 4 * 16; }

  ESTOC_DEVICE static void clear(Accumulators& sums) {
    ESTOC_UNROLL
    for (int i = 0; i < slabs * own; ++i) sums[i / own][i % own] = 0;
  }

  // If promoted, this adds the stage's sums times their scales, and calls `release` once it has read the
  // stage. Otherwise it leaves the multiplies in flight, and waits only for those of the stage before.
  template <class Scales, class Release>
  ESTOC_DEVICE void multiply(Accumulators& sums, ATile a, BTile b, u32 step, Scales& scales, Release release) const {
    a.base += ATile::offset(warp / 4 * slabs * 64, 0);
    if constexpr (promoted) {
      ESTOC_UNROLL
      for (int slab = 0; slab < slabs; ++slab) {
        Slab partial;
        arch::wgmma_fence();
        start(partial, a, b, slab, false);
        arch::wgmma_commit();
        if (slab == 0) scales.enter(step);
        const auto term_at = [&](int i) {
          return PromotedTerm{sums[slab][i], partial[i], 2 * slab + i / 2 % 2, i / 4 * 2 + i % 2};
        };
        scales.template promote<own>(term_at, [&](bool is_last) {
          arch::wgmma_wait<0>();
          arch::wgmma_pin(partial);
          if (is_last && slab + 1 == slabs) release();
        });
      }
    } else if constexpr (sizeof(A) == 4 && ATile::major == arch::Major::mn) {
      multiply_through_registers(sums, a, b, step != 0);
    } else {
      arch::wgmma_fence();
      ESTOC_UNROLL
      for (int slab = 0; slab < slabs; ++slab) start(sums[slab], a, b, slab, step != 0);
      arch::wgmma_commit();
      arch::wgmma_wait<1>();
    }
  }

  ESTOC_DEVICE static void wait_for_all(Accumulators& sums) {
    arch::wgmma_wait<0>();
    ESTOC_UNROLL
    for (auto& slab : sums) arch::wgmma_pin(slab);
  }

 private:
  static constexpr int own = BTile::extent / 2;

  // wgmma cannot turn tf32, so the threads do. They load one half of a stage while the other is being multiplied.
  ESTOC_DEVICE void multiply_through_registers(Accumulators& sums, ATile a, BTile b, bool accumulate) const {
    const u32 lane = arch::lane_index(), row = warp % 4 * 16 + lane / 4;
    const bool odd = lane % 2 != 0;  // these lanes load their two columns the other way round, from other banks
    const u32 first = lane % 4 + (odd ? 4 : 0);
    ESTOC_UNROLL
    for (int half = 0; half < ATile::depth; half += 16) {
      tf32 fragments[2 * slabs][4];
      ESTOC_UNROLL
      for (int i = 0; i < 4 * slabs; ++i) {
        const int down = i / 4 * 64 + i % 2 * 8, k = half + i / 2 % 2 * 8;
        const u32 one = arch::load_shared<u32>(a.address(row, first, down, k)),
                  other = arch::load_shared<u32>(a.address(row, first ^ 4, down, k));
        fragments[i / 2][i % 2] = reinterpret_bits<tf32>(odd ? other : one);
        fragments[i / 2][i % 2 + 2] = reinterpret_bits<tf32>(odd ? one : other);
      }
      ESTOC_UNROLL
      for (auto& fragment : fragments) arch::wgmma_pin(fragment);
      arch::wgmma_fence();
      ESTOC_UNROLL
      for (int i = 0; i < 2 * slabs; ++i)
        arch::wgmma(sums[i / 2], fragments[i], b.descriptor(0, half + i % 2 * 8), accumulate || half + i % 2 > 0);
      arch::wgmma_commit();
      arch::wgmma_wait<1>();
    }
  }

  ESTOC_DEVICE static void start(Slab& sums, ATile a, BTile b, int slab, bool accumulate) {
    ESTOC_UNROLL
    for (int k = 0; k < ATile::depth; k += 32 / sizeof(A))
      arch::wgmma<A, ATile::major, BTile::major, typename BTile::Element>(sums, a.descriptor(64 * slab, k),
                                                                          b.descriptor(0, k), accumulate || k > 0);
  }
};

}  // namespace estoc::detail
