// The factors of each `scale_block` of K, for one operand. Each serves `granule` of its rows; with 0 there are none.
#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/core/config.hpp>
#include <estoc/operand/matrix_argument.hpp>

namespace estoc::detail {

// Those of `count` rows, a stage at a time. Each stage's are fetched while the one before it is multiplied.
template <int granule, int count, int depth> class BlockScales {
 public:
  float values[count];

  // row_of(i) may lie past the edge.
  template <class RowOf>
  ESTOC_DEVICE BlockScales(const OperandArgument& matrix, int problem, int k, RowOf row_of) : matrix_(matrix), k_(k) {
    if constexpr (granule != 0) {
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i)
        rows_[i] = matrix.scales.address<const float>({problem, lesser(row_of(i), matrix.rows - 1) / granule, 0});
      fetch();
    }
  }

  ESTOC_DEVICE void advance() {
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) values[i] = granule != 0 ? next_[i] : 1;
    k_ += depth;
    if constexpr (granule != 0) fetch();
  }

 private:
  ESTOC_DEVICE void fetch() {
    const i64 offset = u32(k_) / scale_block * matrix_.scales.column_stride;
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) next_[i] = arch::load_if(k_ < matrix_.columns, rows_[i] + offset);
  }

  const OperandArgument& matrix_;
  int k_;
  const float* rows_[count];
  float next_[count];
};

// What a thread multiplies a stage's sums by as it adds them up. Its columns come in runs of `run` that share a scale.
template <int row_granule, int rows, int column_granule, int columns, int run, int depth> struct StageScales {
  BlockScales<row_granule, rows, depth> of_rows;
  BlockScales<column_granule, columns / run, depth> of_columns;

  ESTOC_DEVICE void advance() {
    of_rows.advance();
    of_columns.advance();
  }
  ESTOC_DEVICE float operator()(int row, int column) const {
    return of_rows.values[row] * of_columns.values[column / run];
  }
};

}  // namespace estoc::detail
