// Multiplies one of Hopper's stages with mma.sync, where B has very few columns and A comes from registers. A wgmma
// of 8 columns takes as long as one of 16. The accumulators lie as in tile/warpgroup_mma.hpp.
#pragma once

#include <estoc/tile/fragment.hpp>
#include <estoc/tile/mma_instructions.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc::detail {

template <class ATile, class BTile, int m_tiles, class ATransform>
struct NarrowMma : MainLoopAccumulators<float, m_tiles, BTile::extent> {
  using Base = MainLoopAccumulators<float, m_tiles, BTile::extent>;
  using Accumulators = typename Base::Accumulators;
  static constexpr bool leaves_stage_in_flight = false, needs_zeros = true;

  ESTOC_DEVICE explicit NarrowMma(u32 warp) : Base{warp} {}

  template <class Scales, class Release>
  ESTOC_DEVICE void multiply(Accumulators& accumulators, ATile a, BTile b, u32 /*step*/, Scales& /*scales*/,
                             Release release) const {
    const ATransform transform(a, this->warp);
    // With a single instruction for each 16 of K, each would wait for the one before it.
    Accumulators odd_steps = {};
    constexpr bool alternates = m_tiles * n_tiles < 4;
    ESTOC_UNROLL
    for (int k = 0; k < ATile::depth; k += 16 * steps) {
      Fragment<B, BTile::extent, 16 * steps, Instruction::b_map> columns;
      columns.load(b, 0, 0, k / (16 * steps));
      typename ATransform::Fragments rows;
      transform.load(rows, k);
      ESTOC_UNROLL
      for (int i = 0; i < steps * m_tiles * n_tiles; ++i) {
        const int step = i / (m_tiles * n_tiles), m = i / n_tiles % m_tiles, n = i % n_tiles;
        multiply_one(&(alternates && step % 2 != 0 ? odd_steps : accumulators)[m][4 * n], rows[m * steps + step],
                     &columns.registers[n][2 * step]);
      }
    }
    arch::sync_warp();
    release();
    ESTOC_UNROLL
    for (int i = 0; i < (alternates ? m_tiles * 4 * n_tiles : 0); ++i)
      accumulators[i % m_tiles][i / m_tiles] += odd_steps[i % m_tiles][i / m_tiles];
  }

  ESTOC_DEVICE static void wait_for_all(Accumulators& /*accumulators*/, auto& /*scales*/, bool /*has_multiplied*/) {}

 private:
  using B = typename BTile::Element;
  using Instruction = TensorCore<B, B, float, 16, 8, 16>;
  static constexpr int n_tiles = BTile::extent / 8, steps = ATransform::instructions;

  ESTOC_DEVICE static void multiply_one(float* sums, const u32 (&a)[4], const u32* b) {
    float d[] = {sums[0], sums[1], sums[2], sums[3]};
    const u32 y[] = {b[0], b[1]};
    Instruction::multiply(d, a, y);
    ESTOC_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] = d[i];
  }
};

}  // namespace estoc::detail
