// Host only: how the arrays of a convolution lie in memory.
#pragma once

#include <optional>

#include <estoc/op/matrix_batch.hpp>

namespace estoc::detail {

// The first three of an array's four dimensions as the rows of one matrix, if a single stride walks them.
inline std::optional<MatrixBatch> as_pixel_matrix(const MatrixBatch& array, const Dims& extents) {
  const i64 strides[] = {array.batch_strides[0], array.batch_strides[1], array.row_stride};
  MatrixBatch matrix = array;
  matrix.batch_strides = {};
  matrix.rows = 1;
  matrix.row_stride = 0;
  for (int i = 2; i >= 0; matrix.rows *= extents[i--]) {
    if (extents[i] <= 1) continue;
    if (matrix.rows <= 1)
      matrix.row_stride = strides[i];
    else if (strides[i] != matrix.row_stride * matrix.rows)
      return std::nullopt;
  }
  return matrix;
}

}  // namespace estoc::detail
