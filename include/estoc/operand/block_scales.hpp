// The factors of each `scale_block` of K, which a thread fetches ahead of the stages that need them.
#pragma once

#include <estoc/arch/math.hpp>
#include <estoc/core/config.hpp>
#include <estoc/operand/matrix_argument.hpp>
#include <estoc/spec/operand_spec.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// One operand's scales, as a thread needs them.
struct ScaleLines {
  BlockScaling scaling;
  int count;  // that the thread needs in each stage
  // Lanes that need the same ones, and how far apart they are. Each fetches those of another stage, which spares the
  // path to shared memory that wgmma keeps busy.
  int sharers = 1, lane_step = 1;
  bool share_a_stage = false;  // in place of that, each fetches some of every stage's, which takes fewer registers
};

template <ScaleLines lines, int depth> class BlockScales {
 public:
  // A fetch serves this many stages.
  static constexpr int stages_shared = lines.share_a_stage ? 1 : lines.sharers;

  float values[lines.count];

  // row_of(i) may lie past the edge.
  template <class RowOf>
  ESTOC_DEVICE BlockScales(const OperandArgument& matrix, int problem, int k, RowOf row_of)
      : matrix_(matrix), k_(k + own_turn() % stages_shared * depth) {
    if constexpr (lines.scaling.exists()) {
      const auto line = [&](int i) {
        return lesser(row_of(i * lines_shared + int(own_turn() % lines_shared)), matrix.rows - 1) / lines.scaling.width;
      };
      first_ = matrix.scales.address<const Stored>({problem, line(0), 0});
      ESTOC_UNROLL
      for (int i = 0; i < fetched; ++i) rows_[i] = line(i) - line(0);
      fetch();
    }
  }

  // Takes what was fetched. A scale outside [2^-64, 2^64), but for 0, sets the top bit of `extremes`.
  ESTOC_DEVICE void take(u32& extremes) {
    if constexpr (lines.scaling.exists()) {
      ESTOC_UNROLL
      for (int i = 0; i < fetched; ++i) {
        // After a plain copy, ptxas would load into another register and at once wait to move the value.
        held_[i] = is_inside() ? promote<float>(next_[i]) : 0;
        const u32 magnitude = 2 * reinterpret_bits<u32>(held_[i]);
        extremes |= magnitude != 0 ? magnitude - (63U << 24) : 0;
      }
    }
  }

  ESTOC_DEVICE void fetch_next() {
    k_ += stages_shared * depth;
    if constexpr (lines.scaling.exists()) fetch();
  }

  ESTOC_DEVICE void spread(u32 step) {
    ESTOC_UNROLL
    for (int i = 0; i < lines.count; ++i) {
      if constexpr (!lines.scaling.exists())
        values[i] = 1;
      else if constexpr (lines.sharers == 1)
        values[i] = held_[i];
      else
        values[i] = arch::shuffle(
            held_[i / lines_shared],
            arch::lane_index() + (step % stages_shared + i % lines_shared - own_turn()) * lines.lane_step);
    }
  }

 private:
  using Stored = TypeOf<lines.scaling.type>;
  static constexpr int lines_shared = lines.share_a_stage ? lines.sharers : 1,
                       fetched = ceil_div(lines.count, lines_shared);

  ESTOC_DEVICE static u32 own_turn() { return arch::lane_index() / lines.lane_step % lines.sharers; }

  [[nodiscard]] ESTOC_DEVICE bool is_inside() const { return k_ < u32(matrix_.columns); }

  ESTOC_DEVICE void fetch() {
    const Stored* const column = first_ + k_ / scale_block * matrix_.scales.column_stride;
    ESTOC_UNROLL
    for (int i = 0; i < fetched; ++i)
      next_[i] = arch::load_if(is_inside(), column + rows_[i] * matrix_.scales.row_stride);
  }

  const OperandArgument& matrix_;
  u32 k_;
  const Stored* first_;
  int rows_[fetched];  // from the first; addresses would take twice the registers
  float held_[fetched];
  Stored next_[fetched];
};

// What a thread multiplies a stage's sums by as it adds them up. Its columns come in runs of `run` that share a scale.
template <ScaleLines rows, ScaleLines columns, int run, int depth> struct StageScales {
  BlockScales<rows, depth> of_rows;
  BlockScales<columns, depth> of_columns;
  u32 extremes = 0;

  // For the whole warp, in each step from 0.
  ESTOC_DEVICE void enter(u32 step) {
    if constexpr (BlockScales<rows, depth>::stages_shared <= BlockScales<columns, depth>::stages_shared)
      refill(step, of_rows, of_columns);
    else
      refill(step, of_columns, of_rows);
    of_rows.spread(step);
    of_columns.spread(step);
  }

  // For the whole warp. term_at(i) gives a PromotedTerm once wait(is last wait) has returned. A row takes part once in
  // a stage.
  template <int count, class TermAt, class Wait> ESTOC_DEVICE void promote(TermAt term_at, Wait wait) {
    if (rows.scaling.exists() && columns.scaling.exists() && arch::any_lane(int(extremes) < 0)) [[unlikely]] {
      wait(false);
      promote_scale_by_scale<count>(term_at);
    }
    wait(true);
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      const auto [sum, partial, row, column] = term_at(i);
      sum += partial * (of_rows.values[row] * of_columns.values[column / run]);
    }
  }

 private:
  // The loads share a scoreboard, so none may start before the earlier ones of both operands have been read.
  template <class Often, class Seldom> ESTOC_DEVICE void refill(u32 step, Often& often, Seldom& seldom) {
    if (step % Often::stages_shared != 0) return;
    often.take(extremes);
    if (step % Seldom::stages_shared == 0) {
      seldom.take(extremes);
      seldom.fetch_next();
    }
    often.fetch_next();
  }

  // Leaves zeros for the usual loop to add. As that loop's alternative, it would cost the loop its fused multiply-adds.
  template <int count, class TermAt> ESTOC_DEVICE void promote_scale_by_scale(TermAt term_at) {
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      const auto [sum, partial, row, column] = term_at(i);
      sum += arch::math::scaled(partial, of_rows.values[row], of_columns.values[column / run]);
      partial = 0;
    }
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) of_rows.values[term_at(i).row] = 0;
  }
};

}  // namespace estoc::detail
