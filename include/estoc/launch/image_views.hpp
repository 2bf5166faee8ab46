// Host only: the arrays of a convolution, as the matrices of its implicit GEMM.
#pragma once

#include <estoc/launch/matrix_batch.hpp>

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

// An array with the result's extents, as the matrices that the kernel computes: one for each group.
inline std::optional<MatrixBatch> as_result_matrices(MatrixBatch array, const ConvShape& shape) {
  const Dims extents = shape.d_extents();
  if (shape.pass != ConvPass::wgrad) {
    std::optional<MatrixBatch> matrices = as_pixel_matrix(array, extents);
    if (!matrices) return std::nullopt;
    matrices->columns = extents[3] / shape.groups;
    matrices->batch_strides = {0, shape.groups > 1 ? matrices->columns * array.column_stride : 0};
    return matrices;
  }
  // A row of dw is one filter, so one stride must walk its taps and channels.
  const i64 filter_stride = array.batch_strides[0];
  array.batch_strides = {array.batch_strides[1], array.row_stride};
  array.row_stride = array.column_stride;
  const std::optional<MatrixBatch> filter = as_pixel_matrix(array, {extents[1], extents[2], extents[3]});
  if (!filter) return std::nullopt;
  return MatrixBatch{.data = array.data,
                     .dtype = array.dtype,
                     .rows = shape.filters,
                     .columns = filter->rows,
                     .row_stride = filter_stride,
                     .column_stride = filter->row_stride,
                     .batch_strides = {0, shape.groups > 1 ? shape.filters * filter_stride : 0}};
}

// The filter of fprop or dgrad as B, N x K, with a matrix for each tap.
inline MatrixBatch as_tap_matrices(const MatrixBatch& w, const ConvShape& shape) {
  const MatrixBatch taps{.data = w.data,
                         .dtype = w.dtype,
                         .rows = shape.groups * shape.filters,
                         .columns = w.columns,
                         .row_stride = w.batch_strides[0],
                         .column_stride = w.column_stride,
                         .batch_strides = {w.batch_strides[1], w.row_stride}};
  return shape.pass == ConvPass::dgrad ? transposed(taps) : taps;
}

}  // namespace estoc::detail
