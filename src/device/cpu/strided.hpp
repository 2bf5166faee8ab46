// Sizes, rectangles and strided matrices, as the CPU's methods pass them around.
#pragma once

#include <estoc/launch/problem.hpp>

namespace estoc::detail::cpu {

// The sizes of a batched GEMM.
struct Sizes {
  i64 batches, m, n, k;
};

// A rectangle of a matrix.
struct Block {
  i64 row, column, rows, columns;
};

// One matrix of a batch.
struct Strided {
  char* data;
  DType dtype;
  i64 row_stride, column_stride;

  template <class T> [[nodiscard]] T* at(i64 row, i64 column) const {
    return reinterpret_cast<T*>(data) + row * row_stride + column * column_stride;
  }
};

inline Strided select(const MatrixBatch& matrix, const Dims& batch, i64 index, bool transpose) {
  return {matrix.data + batch_offset(matrix, batch, batch.size(), index), matrix.dtype,
          transpose ? matrix.column_stride : matrix.row_stride, transpose ? matrix.row_stride : matrix.column_stride};
}

}  // namespace estoc::detail::cpu
