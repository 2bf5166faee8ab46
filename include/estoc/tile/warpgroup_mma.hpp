// Multiplies one stage with wgmma. Each instruction takes 64 rows, 16 for each warp, and in those 16 rows lane l holds
// as accumulator i the element at row l/4 + 8(i/2 % 2) and column 8(i/4) + 2(l % 4) + i % 2.
#pragma once

#include <estoc/tile/arithmetic.hpp>
#include <estoc/tile/promotion_turns.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

// For an A that wgmma reads from shared memory as it is. operand/transforms.hpp has the others.
struct NoTransform {
  using Fragments = char;
};

// The A of one sparse wgmma.
struct SparseFragment {
  u64 descriptor;
  u32 metadata;
};

// A warpgroup takes `m_tiles` times 64 rows, and all columns.
template <class Sum, int m_tiles, int columns> struct MainLoopAccumulators {
  using Accumulators = Sum[m_tiles][columns / 2];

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

// With `promoted_columns`, each stage is accumulated apart, in parts of 64 rows by that many columns, which the
// ordinary ALUs then scale and add.
template <class ATile, class BTile, int m_tiles, int promoted_columns, bool takes_turns, class ATransform>
struct WarpgroupMma : MainLoopAccumulators<SumOf<typename BTile::Element>, m_tiles, BTile::extent> {
  using A = typename ATile::Element;
  using B = typename BTile::Element;
  using Base = MainLoopAccumulators<SumOf<B>, m_tiles, BTile::extent>;
  using Accumulators = typename Base::Accumulators;
  static constexpr bool promoted = promoted_columns != 0, sparse = requires { ATransform::is_sparse; };
  static_assert(!promoted || sparse || is_same<ATransform, NoTransform>,
                "the promoting loop reads A from shared memory");

  // Whether `multiply` returns while the tensor cores still read its stage.
  static constexpr bool leaves_stage_in_flight = !promoted || m_tiles * BTile::extent > promoted_columns;
  // Otherwise step 0 overwrites the accumulators.
  static constexpr bool needs_zeros = promoted;

  ESTOC_DEVICE explicit WarpgroupMma(u32 warp) : Base{warp}, turns_(warp / 4) {}

  // Calls `release` once it has read the stage, or if that is left in flight, the one before it.
  ESTOC_DEVICE void multiply(Accumulators& accumulators, ATile a, BTile b, u32 step, auto& scales, auto release) {
    if constexpr (is_same<ATransform, NoTransform>) a.base += ATile::offset(this->warp / 4 * m_tiles * 64, 0);
    if constexpr (promoted) {
      multiply_and_promote(accumulators, a, b, step, scales, release);
    } else if constexpr (!is_same<ATransform, NoTransform>) {
      multiply_from_registers(accumulators, a, b, step != 0);
    } else {
      arch::wgmma_fence();
      ESTOC_UNROLL
      for (int m = 0; m < m_tiles; ++m) issue(accumulators[m], a, b, 64 * m, 0, step != 0);
      arch::wgmma_commit();
      arch::wgmma_wait<1>();
    }
    if (!promoted && step != 0) release();
  }

  ESTOC_DEVICE void wait_for_all(Accumulators& accumulators, auto& scales, bool has_multiplied) {
    if constexpr (promoted) {
      if (leaves_stage_in_flight && has_multiplied) promote(accumulators, parts - 1, scales, [] {});
    } else {
      arch::wgmma_wait<0>();
      ESTOC_UNROLL
      for (auto& m_tile : accumulators) arch::wgmma_pin(m_tile);
    }
  }

 private:
  static constexpr int instruction_k = (sparse ? 64 : 32) / sizeof(B);
  static constexpr int n_tiles = BTile::extent / (promoted ? promoted_columns : BTile::extent),
                       parts = m_tiles * n_tiles;

  // Two parts leave the tensor cores no slack between the end of one and the start of the next. So only the promotion
  // lies there, and all else, the main loop's own work too, is done while a part is in flight.
  ESTOC_DEVICE void multiply_and_promote(Accumulators& accumulators, ATile a, BTile b, u32 step, auto& scales,
                                         auto release) {
    // A short part would end before the scales arrive.
    constexpr bool reads_first = parts == 1 && promoted_columns <= 128;
    if constexpr (reads_first) scales.read();
    ESTOC_UNROLL
    for (int part = 0; part < parts; ++part) {
      if constexpr (sparse) ATransform(a, this->warp).load(fragments_[part], 0, part / n_tiles);
      turns_.wait();
      if (part > 0)
        promote(accumulators, part - 1, scales, [] {});
      else if (leaves_stage_in_flight && step > 0)
        promote(accumulators, parts - 1, scales, release);
      turns_.pass();
      if constexpr (sparse) {
        issue(&partial_, fragments_[part], b, part % n_tiles * promoted_columns, 0, false);
      } else {
        arch::wgmma_fence();
        issue(partial_, a, b, part / n_tiles * 64, part % n_tiles * promoted_columns, false);
      }
      arch::wgmma_commit();
      if (part > 0 || reads_first) continue;
      arch::wgmma_wait<1>();  // passes at once, but keeps ptxas from moving the loads in between the wgmmas
      scales.read();
    }
    if constexpr (!leaves_stage_in_flight) promote(accumulators, 0, scales, release);
  }

  // Waits for the part in flight, calls `when_done`, and adds the part to the accumulators.
  ESTOC_DEVICE void promote(Accumulators& accumulators, int part, auto& scales, auto when_done) {
    constexpr int count = promoted_columns / 2;
    const auto term_at = [&](int i) {
      const int m = part / n_tiles, own = part % n_tiles * count + i;
      return PromotedTerm{accumulators[m][own], partial_[i], 2 * m + i / 2 % 2, own / 4 * 2 + i % 2};
    };
    scales.template promote<count, (n_tiles > 1 ? Axis::columns : Axis::rows)>(term_at, [&](bool is_last) {
      arch::wgmma_wait<0>();
      arch::wgmma_pin(partial_);
      if (is_last) when_done();
    });
  }

  // The transform makes the fragments of a few instructions along K while those before them are being multiplied.
  ESTOC_DEVICE void multiply_from_registers(Accumulators& accumulators, ATile a, BTile b, bool accumulate) {
    constexpr int batch_k = ATransform::instructions * instruction_k;
    static_assert(ATile::depth % (2 * batch_k) == 0, "the two sets of fragments must alternate across stages too");
    const ATransform transform(a, this->warp);
    ESTOC_UNROLL
    for (int first_k = 0; first_k < ATile::depth; first_k += batch_k) {
      auto& fragments = fragments_[first_k / batch_k % 2];
      transform.load(fragments, first_k);
      issue(+accumulators, fragments, b, 0, first_k, accumulate);
      arch::wgmma_commit();
      arch::wgmma_wait<1>();
    }
  }

  ESTOC_DEVICE static void issue(auto& accumulators, ATile a, BTile b, int row, int column, bool accumulate) {
    ESTOC_UNROLL
    for (int k = 0; k < ATile::depth; k += instruction_k)
      arch::wgmma<A, ATile::major, BTile::major, B>(accumulators, a.descriptor(row, k), b.descriptor(column, k),
                                                    accumulate || k > 0);
  }

  // The same with a transform's fragments, which start at `first_k` of the stage. It includes the fence.
  template <class Fragment, int count>
  ESTOC_DEVICE static void issue(auto* accumulators, Fragment (&fragments)[count], BTile b, int column, int first_k,
                                 bool accumulate) {
    ESTOC_UNROLL
    for (Fragment& fragment : fragments) {
      if constexpr (sparse)
        arch::wgmma_pin(fragment.metadata);
      else
        arch::wgmma_pin(fragment);
    }
    arch::wgmma_fence();
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      auto& sums = accumulators[i / ATransform::instructions];
      const int k = first_k + i % ATransform::instructions * instruction_k;
      if constexpr (sparse)
        arch::wgmma_sparse<A, BTile::major, B>(sums, fragments[i].descriptor, fragments[i].metadata,
                                               b.descriptor(column, k), accumulate || k > 0);
      else
        arch::wgmma<B, BTile::major>(sums, fragments[i], b.descriptor(column, k), accumulate || k > 0);
    }
  }

  PromotionTurns<takes_turns> turns_;
  float partial_[greater(promoted_columns / 2, 1)];
  typename ATransform::Fragments
      fragments_[sparse && promoted ? parts : 2];  // one is in flight, even when `multiply` has returned
};

}  // namespace estoc::detail
