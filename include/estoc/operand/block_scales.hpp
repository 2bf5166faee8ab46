// Block scales: one factor for each `scale_block` of K, which a thread applies when it promotes a stage's partial sums.
#pragma once

#include <estoc/arch/math.hpp>
#include <estoc/core/config.hpp>
#include <estoc/operand/matrix_argument.hpp>
#include <estoc/spec/operand_spec.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// The scales of one operand that a thread needs in each stage.
struct ThreadScales {
  BlockScaling scaling;
  int count;
};

// A thread's scales for one stage. Every `columns_per_scale` of its columns share one.
template <ThreadScales rows, ThreadScales columns, int columns_per_scale> class StageScales {
 public:
  // Adds a stage's partial sums, times their scales, to the accumulators. For the whole warp. term_at(i) gives a
  // PromotedTerm, which is valid once wait(is_last_wait) has returned. A stage may be promoted in parts that
  // share no scale of the `divided` axis.
  template <int count, Axis divided = Axis::rows, class TermAt, class Wait>
  ESTOC_DEVICE void promote(TermAt term_at, Wait wait) {
    if (rows.scaling.exists() && columns.scaling.exists() && arch::any_lane(has_extreme_)) [[unlikely]] {
      wait(false);
      promote_extreme<count, divided>(term_at);
    }
    wait(true);
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      const auto [sum, partial, row, column] = term_at(i);
      sum += partial * ((rows.scaling.exists() ? of_rows_[row] : 1) *
                        (columns.scaling.exists() ? of_columns_[column / columns_per_scale] : 1));
    }
  }

 protected:
  // Some lane of the warp must check each of its scales. Any but 0 and those in (2^-63, 2^64) count as extreme.
  ESTOC_DEVICE void check(float scale) {
    const u32 bits = reinterpret_bits<u32>(scale);
    has_extreme_ |= bits - 1 < 64U << 23;
    has_extreme_ |= bits >= 191U << 23;
  }

  float of_rows_[rows.count], of_columns_[columns.count];
  bool has_extreme_ = false;

 private:
  // For scales whose product may overflow or underflow. It leaves zeros for the usual loop to add: as the other branch
  // of an if, it would cost that loop its FMAs.
  template <int count, Axis divided, class TermAt> ESTOC_DEVICE void promote_extreme(TermAt term_at) {
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      const auto [sum, partial, row, column] = term_at(i);
      sum += arch::math::scaled(partial, of_rows_[row], of_columns_[column / columns_per_scale]);
      partial = 0;
    }
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i)
      (divided == Axis::rows ? of_rows_[term_at(i).row] : of_columns_[term_at(i).column / columns_per_scale]) = 0;
  }
};

// Loads a thread's scales of one operand from global memory, a stage ahead.
template <ThreadScales scales, int tile_k> class ScalePrefetcher {
 public:
  // row_of(i) is the operand's row for the thread's scale i. It may lie out of bounds.
  template <class RowOf>
  ESTOC_DEVICE ScalePrefetcher(const OperandArgument& matrix, int batch, int k, RowOf row_of) : matrix_(matrix), k_(k) {
    if constexpr (scales.scaling.exists()) {
      const auto scale_row = [&](int i) { return lesser(row_of(i), matrix.rows - 1) / scales.scaling.width; };
      first_ = matrix.scales.address<const Stored>({batch, scale_row(0), 0});
      ESTOC_UNROLL
      for (int i = 0; i < scales.count; ++i) rows_[i] = scale_row(i) - scale_row(0);
      fetch();
    }
  }

  // After a plain copy, ptxas would load into another register and stall at once to move the value.
  [[nodiscard]] ESTOC_DEVICE float prefetched(int i) const {
    return scales.scaling.exists() && in_bounds() ? widened<float>(next_[i]) : 0;
  }

  ESTOC_DEVICE void fetch_next() {
    k_ += tile_k;
    if constexpr (scales.scaling.exists()) fetch();
  }

 private:
  using Stored = TypeOf<scales.scaling.type>;

  [[nodiscard]] ESTOC_DEVICE bool in_bounds() const { return k_ < u32(matrix_.columns); }

  ESTOC_DEVICE void fetch() {
    const Stored* const column = first_ + k_ / scale_block * matrix_.scales.column_stride;
    ESTOC_UNROLL
    for (int i = 0; i < scales.count; ++i)
      next_[i] = arch::load_if(in_bounds(), column + rows_[i] * matrix_.scales.row_stride);
  }

  const OperandArgument& matrix_;
  u32 k_;
  const Stored* first_;
  int rows_[scales.count];  // relative to `first_`; addresses would take twice the registers
  Stored next_[scales.count];
};

// For the multistage kernel. Hopper's has staged_scales.hpp.
template <ThreadScales rows, ThreadScales columns, int tile_k>
class PrefetchedScales : public StageScales<rows, columns, 1> {
 public:
  ESTOC_DEVICE PrefetchedScales(ScalePrefetcher<rows, tile_k> of_rows, ScalePrefetcher<columns, tile_k> of_columns)
      : rows_(of_rows), columns_(of_columns) {}

  // For the whole warp, once in each stage.
  ESTOC_DEVICE void enter() {
    this->has_extreme_ = false;
    ESTOC_UNROLL
    for (int i = 0; i < rows.count; ++i) this->check(this->of_rows_[i] = rows_.prefetched(i));
    ESTOC_UNROLL
    for (int i = 0; i < columns.count; ++i) this->check(this->of_columns_[i] = columns_.prefetched(i));
    // The loads share a scoreboard, so no new one may start until both operands have taken their earlier ones.
    columns_.fetch_next();
    rows_.fetch_next();
  }

 private:
  ScalePrefetcher<rows, tile_k> rows_;
  ScalePrefetcher<columns, tile_k> columns_;
};

}  // namespace estoc::detail
