// The factors of each `scale_block` of K, which a thread fetches ahead of the stages that need them.
#pragma once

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
      : matrix_(matrix), k_(k + own_turn() % stages_shared * depth) {
    if constexpr (lines.scaling.exists()) {
      ESTOC_UNROLL
      for (int i = 0; i < fetched; ++i) {
        const int row = lesser(row_of(i * lines_shared + int(own_turn() % lines_shared)), matrix.rows - 1);
        rows_[i] = matrix.scales.address<const Stored>({problem, row / lines.scaling.width, 0});
      }
      fetch();
    }
  }

  // For the whole warp, in each step from 0.
  ESTOC_DEVICE void enter(u32 step) {
    const u32 turn = step % stages_shared;
    if (lines.scaling.exists() && turn == 0) {
      ESTOC_UNROLL
      for (int i = 0; i < fetched; ++i) held_[i] = promote<float>(next_[i]);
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

  ESTOC_DEVICE void fetch() {
    const i64 offset = k_ / scale_block * matrix_.scales.column_stride;
    ESTOC_UNROLL
    for (int i = 0; i < fetched; ++i) next_[i] = arch::load_if(k_ < u32(matrix_.columns), rows_[i] + offset);
  }

  const OperandArgument& matrix_;
  u32 k_;
  const Stored* rows_[fetched];
  float held_[fetched];
  Stored next_[fetched];
};

// What a thread multiplies a stage's sums by as it adds them up. Its columns come in runs of `run` that share a scale.
template <ScaleLines rows, ScaleLines columns, int run, int depth> struct StageScales {
  BlockScales<rows, depth> of_rows;
  BlockScales<columns, depth> of_columns;

  ESTOC_DEVICE void enter(u32 step) {
    of_rows.enter(step);
    of_columns.enter(step);
  }
  ESTOC_DEVICE float operator()(int row, int column) const {
    return of_rows.values[row] * of_columns.values[column / run];
  }
};

}  // namespace estoc::detail
