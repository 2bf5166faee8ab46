// Block scales: one factor for each `scale_block` of K. A thread prefetches its scales into registers, and applies them
// when it promotes a stage's partial sums.
#pragma once

#include <estoc/arch/math.hpp>
#include <estoc/core/config.hpp>
#include <estoc/operand/matrix_argument.hpp>
#include <estoc/spec/operand_spec.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// How the scales of one operand are distributed over a warp.
struct ScaleLayout {
  BlockScaling scaling;
  int count;  // scales that a thread needs in each stage
  // How many lanes need the same scales, and how far apart those lanes are. Each loads the scales of a different stage
  // and shuffles them to the others: fewer loads compete with wgmma for the L1 data path.
  int sharers = 1, lane_step = 1;
  bool split_each_stage = false;  // instead, each loads a part of every stage's scales: fewer registers
};

template <ScaleLayout layout, int tile_k> class BlockScales {
 public:
  // One fetch serves this many stages.
  static constexpr int stages_shared = layout.split_each_stage ? 1 : layout.sharers;

  float values[layout.count];

  // row_of(i) is the operand's row for the thread's scale i. It may lie out of bounds.
  template <class RowOf>
  ESTOC_DEVICE BlockScales(const OperandArgument& matrix, int batch, int k, RowOf row_of)
      : matrix_(matrix), k_(k + lane_slot() % stages_shared * tile_k) {
    if constexpr (layout.scaling.exists()) {
      const auto scale_row = [&](int i) {
        return lesser(row_of(i * lanes_splitting + int(lane_slot() % lanes_splitting)), matrix.rows - 1) /
               layout.scaling.width;
      };
      first_ = matrix.scales.address<const Stored>({batch, scale_row(0), 0});
      ESTOC_UNROLL
      for (int i = 0; i < fetched; ++i) rows_[i] = scale_row(i) - scale_row(0);
      fetch();
    }
  }

  // Makes the prefetched scales current. A nonzero scale outside [2^-64, 2^64) sets the top bit of `extremes`.
  ESTOC_DEVICE void take(u32& extremes) {
    if constexpr (layout.scaling.exists()) {
      ESTOC_UNROLL
      for (int i = 0; i < fetched; ++i) {
        // After a plain copy, ptxas would load into another register and stall at once to move the value.
        current_[i] = in_bounds() ? widened<float>(next_[i]) : 0;
        const u32 magnitude = 2 * reinterpret_bits<u32>(current_[i]);
        extremes |= magnitude != 0 ? magnitude - (63U << 24) : 0;
      }
    }
  }

  ESTOC_DEVICE void fetch_next() {
    k_ += stages_shared * tile_k;
    if constexpr (layout.scaling.exists()) fetch();
  }

  // Sets `values` to this step's scales, from the lanes that loaded them.
  ESTOC_DEVICE void broadcast(u32 step) {
    ESTOC_UNROLL
    for (int i = 0; i < layout.count; ++i) {
      if constexpr (!layout.scaling.exists())
        values[i] = 1;
      else if constexpr (layout.sharers == 1)
        values[i] = current_[i];
      else
        values[i] = arch::shuffle(
            current_[i / lanes_splitting],
            arch::lane_index() + (step % stages_shared + i % lanes_splitting - lane_slot()) * layout.lane_step);
    }
  }

 private:
  using Stored = TypeOf<layout.scaling.type>;
  static constexpr int lanes_splitting = layout.split_each_stage ? layout.sharers : 1,
                       fetched = ceil_div(layout.count, lanes_splitting);

  ESTOC_DEVICE static u32 lane_slot() { return arch::lane_index() / layout.lane_step % layout.sharers; }

  [[nodiscard]] ESTOC_DEVICE bool in_bounds() const { return k_ < u32(matrix_.columns); }

  ESTOC_DEVICE void fetch() {
    const Stored* const column = first_ + k_ / scale_block * matrix_.scales.column_stride;
    ESTOC_UNROLL
    for (int i = 0; i < fetched; ++i)
      next_[i] = arch::load_if(in_bounds(), column + rows_[i] * matrix_.scales.row_stride);
  }

  const OperandArgument& matrix_;
  u32 k_;
  const Stored* first_;
  int rows_[fetched];  // relative to `first_`; addresses would take twice the registers
  float current_[fetched];
  Stored next_[fetched];
};

// The scales of both operands for one stage. Every `columns_per_scale` of a thread's columns share one scale.
template <ScaleLayout rows, ScaleLayout columns, int columns_per_scale, int tile_k> struct StageScales {
  BlockScales<rows, tile_k> of_rows;
  BlockScales<columns, tile_k> of_columns;
  u32 extremes = 0;

  // For the whole warp, once in each step, from step 0.
  ESTOC_DEVICE void enter(u32 step) {
    if constexpr (BlockScales<rows, tile_k>::stages_shared <= BlockScales<columns, tile_k>::stages_shared)
      refill(step, of_rows, of_columns);
    else
      refill(step, of_columns, of_rows);
    of_rows.broadcast(step);
    of_columns.broadcast(step);
  }

  // Adds a stage's partial sums, times their scales, to the accumulators. For the whole warp. term_at(i) gives a
  // PromotedTerm, which is valid once wait(is_last_wait) has returned. Each row may be promoted only once in a stage.
  template <int count, class TermAt, class Wait> ESTOC_DEVICE void promote(TermAt term_at, Wait wait) {
    if (rows.scaling.exists() && columns.scaling.exists() && arch::any_lane(int(extremes) < 0)) [[unlikely]] {
      wait(false);
      promote_extreme<count>(term_at);
    }
    wait(true);
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      const auto [sum, partial, row, column] = term_at(i);
      sum += partial * (of_rows.values[row] * of_columns.values[column / columns_per_scale]);
    }
  }

 private:
  // The loads share a scoreboard, so no new one may start until both operands have taken their earlier ones.
  template <class Often, class Seldom> ESTOC_DEVICE void refill(u32 step, Often& often, Seldom& seldom) {
    if (step % Often::stages_shared != 0) return;
    often.take(extremes);
    if (step % Seldom::stages_shared == 0) {
      seldom.take(extremes);
      seldom.fetch_next();
    }
    often.fetch_next();
  }

  // For scales whose product may overflow or underflow. It leaves zeros for the usual loop to add: as the other branch
  // of an if, it would cost that loop its FMAs.
  template <int count, class TermAt> ESTOC_DEVICE void promote_extreme(TermAt term_at) {
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      const auto [sum, partial, row, column] = term_at(i);
      sum += arch::math::scaled(partial, of_rows.values[row], of_columns.values[column / columns_per_scale]);
      partial = 0;
    }
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) of_rows.values[term_at(i).row] = 0;
  }
};

}  // namespace estoc::detail
