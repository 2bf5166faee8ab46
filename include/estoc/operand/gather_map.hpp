// The address map of a matrix whose rows, or whose positions along K, are gathered by indices.
#pragma once

#include <estoc/operand/cp_async_loader.hpp>

namespace estoc::detail {

// Vectors run along the other dimension. With `is_b`, the operand's rows are the result's columns.
template <Axis gathered, bool is_b = false> struct GatherMap {
  // Eight threads take a cache line. More would only need more indices each.
  static constexpr int max_contiguous_threads = 8;

  template <class T, ThreadCopies copies> class Cursor {
   public:
    ESTOC_DEVICE explicit Cursor(const OperandArgument& matrix) : matrix_(matrix) {}

    ESTOC_DEVICE void seek(const WorkTile& work, int row, int k) {
      k_ = work.k + k;
      k_end_ = work.k_end;
      rows_left_ = (is_b ? work.columns : work.rows) - row;
      from_ = matrix_.view.address<const T>({work.batch, by_rows ? 0 : row, by_rows ? k_ : 0});
      fetch(by_rows ? row : k_);
    }

    ESTOC_DEVICE void advance() {
      k_ += copies.tile_k;
      if constexpr (by_rows)
        from_ += copies.tile_k * vector_stride();
      else
        fetch(k_);
    }

    ESTOC_DEVICE CopySource<T> source_of(int i, int j) const {
      const int row = i * copies.row_step, k = j * copies.k_step, n = by_rows ? i : j;
      const i64 stride = by_rows ? matrix_.view.row_stride : matrix_.view.column_stride;
      return {from_ + low_[n] * stride + (by_rows ? k : row) * vector_stride(),
              row < rows_left_ && k < k_end_ - k_ && high_[n] == 0 && low_[n] < u32(matrix_.indices.limit)};
    }

   private:
    static constexpr bool by_rows = gathered == Axis::rows;
    static constexpr int count = by_rows ? copies.rows : copies.k_count;
    static_assert(copies.alignment == 1 || copies.k_major == by_rows);

    [[nodiscard]] ESTOC_DEVICE i64 vector_stride() const {
      return copies.alignment > 1 ? 1 : by_rows ? matrix_.view.column_stride : matrix_.view.row_stride;
    }

    // Along K, nothing may use the words before the next stage's copies, or the thread would wait for them here.
    ESTOC_DEVICE void fetch(int first) {
      const Indices& indices = matrix_.indices;
      const i64 words = indices.stride * (indices.is_s64 ? 2 : 1);
      ESTOC_UNROLL
      for (int n = 0; n < count; ++n) {
        const int offset = n * (by_rows ? copies.row_step : copies.k_step);
        const bool exists = offset < (by_rows ? rows_left_ : k_end_ - k_);
        const u32* const index = static_cast<const u32*>(indices.data) + (first + offset) * words;
        low_[n] = arch::load_if(exists, index);
        high_[n] = arch::load_if(exists && indices.is_s64, index + 1);
      }
      if constexpr (by_rows) {
        ESTOC_UNROLL
        for (int n = 0; n < count; ++n) {
          low_[n] = high_[n] != 0 ? ~0U : low_[n];
          high_[n] = 0;
        }
      }
    }

    const OperandArgument& matrix_;
    const T* from_ = nullptr;
    int rows_left_ = 0, k_ = 0, k_end_ = 0;
    u32 low_[count] = {}, high_[count] = {};  // the words of each index
  };
};

}  // namespace estoc::detail
