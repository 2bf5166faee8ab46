// The factors of each `scale_block` of K, which a thread fetches ahead of the stages that need them.
#pragma once

#include <estoc/arch/math.hpp>
#include <estoc/core/config.hpp>
#include <estoc/operand/matrix_argument.hpp>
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
  float values[lines.count];

  // row_of(i) may lie past the edge.
  template <class RowOf>
  ESTOC_DEVICE BlockScales(const OperandArgument& matrix, int problem, int k, RowOf row_of)
      : matrix_(matrix), problem_(problem), k_(k + own_turn() % stages_shared * depth) {
    if constexpr (lines.scaling.exists()) {
      ESTOC_UNROLL
      for (int i = 0; i < fetched; ++i) {
        const int row = lesser(row_of(i * lines_shared + int(own_turn() % lines_shared)), matrix.rows - 1);
        rows_[i] = row / lines.scaling.width;
      }
      fetch();
    }
  }

  // For the whole warp, in each step from 0. Two scales that are not extreme have a product in f32's normal range.
  ESTOC_DEVICE void enter(u32 step, bool& saw_extreme) {
    const u32 turn = step % stages_shared;
    if (lines.scaling.exists() && turn == 0) {
      ESTOC_UNROLL
      for (int i = 0; i < fetched; ++i) held_[i] = promote<float>(next_[i]);
      saw_extreme |= holds_extreme();
      k_ += stages_shared * depth;
      fetch();
    }
    ESTOC_UNROLL
    for (int i = 0; i < lines.count; ++i) {
      if constexpr (!lines.scaling.exists())
        values[i] = 1;
      else if constexpr (lines.sharers == 1)
        values[i] = held_[i];
      else
        values[i] = arch::shuffle(held_[i / lines_shared],
                                  arch::lane_index() + (turn + i % lines_shared - own_turn()) * lines.lane_step);
    }
  }

 private:
  using Stored = TypeOf<lines.scaling.type>;
  static constexpr int lines_shared = lines.share_a_stage ? lines.sharers : 1;
  static constexpr int stages_shared = lines.sharers / lines_shared, fetched = ceil_div(lines.count, lines_shared);

  ESTOC_DEVICE static u32 own_turn() { return arch::lane_index() / lines.lane_step % lines.sharers; }

  [[nodiscard]] ESTOC_DEVICE bool holds_extreme() const {
    bool found = false;
    ESTOC_UNROLL
    for (const float scale : held_) found |= (scale != 0) & !arch::math::is_normal(scale * scale);
    return found;
  }

  ESTOC_DEVICE void fetch() {
    const Stored* const column = matrix_.scales.address<const Stored>({problem_, 0, int(k_ / scale_block)});
    ESTOC_UNROLL
    for (int i = 0; i < fetched; ++i)
      next_[i] = arch::load_if(k_ < u32(matrix_.columns), column + rows_[i] * matrix_.scales.row_stride);
  }

  const OperandArgument& matrix_;
  int problem_;
  u32 k_;
  int rows_[fetched];  // addresses would take twice the registers
  float held_[fetched];
  Stored next_[fetched];
};

// What a thread multiplies a stage's sums by as it adds them up. Its columns come in runs of `run` that share a scale.
template <ScaleLines rows, ScaleLines columns, int run, int depth> struct StageScales {
  BlockScales<rows, depth> of_rows;
  BlockScales<columns, depth> of_columns;
  bool saw_extreme = false;

  ESTOC_DEVICE void enter(u32 step) {
    of_rows.enter(step, saw_extreme);
    of_columns.enter(step, saw_extreme);
  }

  // For the whole warp. term_at(i) gives a PromotedTerm once wait(is last wait) has returned. A row takes part once in
  // a stage.
  template <int count, class TermAt, class Wait> ESTOC_DEVICE void promote(TermAt term_at, Wait wait) {
    if (rows.scaling.exists() && columns.scaling.exists() && arch::any_lane(saw_extreme)) [[unlikely]] {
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
