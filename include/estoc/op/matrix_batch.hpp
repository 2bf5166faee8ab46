// Host only.
#pragma once

#include <estoc/core/tensor.hpp>

namespace estoc::detail {

struct MatrixBatch {
  char* data = nullptr;
  DType dtype = DType::f32;
  i64 rows = 1, columns = 1;
  i64 row_stride = 0, column_stride = 0;
  Dims batch_strides;  // 0 where it is broadcast
};

inline MatrixBatch transposed(MatrixBatch matrix) {
  std::swap(matrix.rows, matrix.columns);
  std::swap(matrix.row_stride, matrix.column_stride);
  return matrix;
}

}  // namespace estoc::detail
