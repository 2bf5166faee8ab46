// Multiplies one stage with wgmma. Each instruction takes 64 rows, 16 for each warp, and in those 16 rows lane l holds
// as accumulator i the element at row l/4 + 8(i/2 % 2) and column 8(i/4) + 2(l % 4) + i % 2.
#pragma once

#include <estoc/tile/arithmetic.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

// For an A that wgmma reads from shared memory as it is. operand/transforms.hpp has the others.
struct NoTransform {
  using Fragments = char;
};

// A warpgroup takes `m_tiles` times 64 rows, and all columns.
template <class Sum, int m_tiles, int columns> struct WarpgroupAccumulators {
  using MTile = Sum[columns / 2];
  using Accumulators = MTile[m_tiles];

  u32 warp;  // among the warps that share the tile

  // Of the result, if a warpgroup has this many times 64 of its rows.
  [[nodiscard]] ESTOC_DEVICE int first_row(int result_tiles = m_tiles) const {
    return warp / 4 * result_tiles * 64 + warp % 4 * 16;
  }

  ESTOC_DEVICE static void clear(Accumulators& accumulators) {
    ESTOC_UNROLL
    for (int i = 0; i < m_tiles * columns / 2; ++i) accumulators[i / (columns / 2)][i % (columns / 2)] = 0;
  }
};

// With `promoted`, each stage is accumulated apart, 64 rows at a time, and then scaled and added by the ordinary ALUs.
template <class ATile, class BTile, int m_tiles, bool promoted, class ATransform>
struct WarpgroupMma : WarpgroupAccumulators<SumOf<typename BTile::Element>, m_tiles, BTile::extent> {
  using A = typename ATile::Element;
  using B = typename BTile::Element;
  using Base = WarpgroupAccumulators<SumOf<B>, m_tiles, BTile::extent>;
  using MTile = typename Base::MTile;
  using Accumulators = typename Base::Accumulators;
  static_assert(!promoted || is_same<ATransform, NoTransform>, "the promoting loop reads A from shared memory");

  // Whether `multiply` returns while the tensor cores still read its stage.
  static constexpr bool leaves_stage_in_flight = !promoted;
  // Otherwise step 0 overwrites the accumulators.
  static constexpr bool needs_zeros = promoted;

  ESTOC_DEVICE explicit WarpgroupMma(u32 warp) : Base{warp} {}

  // If promoted, this calls `release` once it has read the stage. Otherwise it waits only for the stage before.
  template <class Scales, class Release>
  ESTOC_DEVICE void multiply(Accumulators& accumulators, ATile a, BTile b, u32 step, Scales& scales, Release release) {
    if constexpr (is_same<ATransform, NoTransform>) a.base += ATile::offset(this->warp / 4 * m_tiles * 64, 0);
    if constexpr (promoted) {
      ESTOC_UNROLL
      for (int m = 0; m < m_tiles; ++m) {
        MTile partial;
        arch::wgmma_fence();
        issue(partial, a, b, m, false);
        arch::wgmma_commit();
        const auto term_at = [&](int i) {
          return PromotedTerm{accumulators[m][i], partial[i], 2 * m + i / 2 % 2, i / 4 * 2 + i % 2};
        };
        scales.template promote<count>(term_at, [&](bool is_last) {
          arch::wgmma_wait<0>();
          arch::wgmma_pin(partial);
          if (is_last && m + 1 == m_tiles) release();
        });
      }
    } else if constexpr (!is_same<ATransform, NoTransform>) {
      multiply_from_registers(accumulators, a, b, step != 0);
    } else {
      arch::wgmma_fence();
      ESTOC_UNROLL
      for (int m = 0; m < m_tiles; ++m) issue(accumulators[m], a, b, m, step != 0);
      arch::wgmma_commit();
      arch::wgmma_wait<1>();
    }
  }

  ESTOC_DEVICE static void wait_for_all(Accumulators& accumulators) {
    arch::wgmma_wait<0>();
    ESTOC_UNROLL
    for (auto& m_tile : accumulators) arch::wgmma_pin(m_tile);
  }

 private:
  static constexpr int count = BTile::extent / 2;  // of a thread's accumulators in 64 rows
  static constexpr int instruction_k = 32 / sizeof(B);

  // The transform makes the fragments of a few instructions along K while those before them are being multiplied.
  ESTOC_DEVICE void multiply_from_registers(Accumulators& accumulators, ATile a, BTile b, bool accumulate) {
    constexpr int instructions = ATransform::instructions, batch_k = instructions * instruction_k;
    static_assert(ATile::depth % (2 * batch_k) == 0, "the two sets of fragments must alternate across stages too");
    const ATransform transform(a, this->warp);
    ESTOC_UNROLL
    for (int first_k = 0; first_k < ATile::depth; first_k += batch_k) {
      auto& fragments = fragments_[first_k / batch_k % 2];
      transform.load(fragments, first_k);
      ESTOC_UNROLL
      for (auto& fragment : fragments) arch::wgmma_pin(fragment);
      arch::wgmma_fence();
      ESTOC_UNROLL
      for (int i = 0; i < instructions * m_tiles; ++i) {
        const int k = first_k + i % instructions * instruction_k;
        arch::wgmma<B, BTile::major>(accumulators[i / instructions], fragments[i], b.descriptor(0, k),
                                     accumulate || k > 0);
      }
      arch::wgmma_commit();
      arch::wgmma_wait<1>();
    }
  }

  ESTOC_DEVICE static void issue(MTile& accumulators, ATile a, BTile b, int m, bool accumulate) {
    ESTOC_UNROLL
    for (int k = 0; k < ATile::depth; k += instruction_k)
      arch::wgmma<A, ATile::major, BTile::major, B>(accumulators, a.descriptor(64 * m, k), b.descriptor(0, k),
                                                    accumulate || k > 0);
  }

  typename ATransform::Fragments fragments_[2];  // one is in flight, even when `multiply` has returned
};

}  // namespace estoc::detail
