// Host only: an array of any rank, seen as a batch of matrices.
#pragma once

#include <utility>

#include <estoc/core/tensor.hpp>
#include <estoc/spec/signature.hpp>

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

// Transposed if need be, so that its rows run along the dimension that `layout` makes contiguous.
inline MatrixBatch as_row_major(const MatrixBatch& matrix, Layout layout) {
  return layout == Layout::row_major ? matrix : transposed(matrix);
}

// The extent or stride `back` places from the end, or `missing` if the array has too few dimensions.
inline i64 from_end(const Dims& dims, int back, i64 missing) {
  return back < dims.size() ? dims[dims.size() - 1 - back] : missing;
}

// `has_rows` and `has_columns` say which of the matrix dimensions the array has; the others get extent 1.
inline MatrixBatch as_matrices(const Tensor& tensor, bool has_rows, bool has_columns, int batch_rank) {
  const auto stride = [&](int back) {
    return from_end(tensor.shape, back, 1) == 1 ? 0 : from_end(tensor.strides, back, 0);
  };
  const int matrix_rank = int(has_rows) + int(has_columns);
  MatrixBatch matrix{.data = static_cast<char*>(tensor.data),
                     .dtype = tensor.dtype,
                     .rows = has_rows ? from_end(tensor.shape, matrix_rank - 1, 1) : 1,
                     .columns = has_columns ? from_end(tensor.shape, 0, 1) : 1,
                     .row_stride = has_rows ? stride(matrix_rank - 1) : 0,
                     .column_stride = has_columns ? stride(0) : 0,
                     .batch_strides = {}};
  for (int back = batch_rank - 1; back >= 0; --back) matrix.batch_strides.push_back(stride(back + matrix_rank));
  return matrix;
}

// Row-major, and one after another. An extent of 1 has a stride of 0.
inline MatrixBatch dense_matrices(char* data, DType dtype, i64 rows, i64 columns, const Dims& batch) {
  MatrixBatch matrix{data, dtype, rows, columns, rows != 1 ? columns : 0, columns != 1 ? 1 : 0, batch};
  for (i64 i = batch.size() - 1, size = rows * columns; i >= 0; size *= batch[int(i--)])
    matrix.batch_strides[int(i)] = batch[int(i)] != 1 ? size : 0;
  return matrix;
}

// In bytes, of the matrix at a flat index into the first `dimensions` batch dimensions.
inline i64 batch_offset(const MatrixBatch& matrix, const Dims& batch, int dimensions, i64 index) {
  i64 offset = 0;
  for (int i = dimensions - 1; i >= 0; index /= batch[i--]) offset += index % batch[i] * matrix.batch_strides[i];
  return offset * size_of(matrix.dtype);
}

// The matrices that exist in memory: a broadcast dimension counts once.
inline BatchCounts distinct_matrices(const MatrixBatch& matrix, BatchCounts batches) {
  return {from_end(matrix.batch_strides, 1, 0) != 0 ? batches.outer : 1,
          from_end(matrix.batch_strides, 0, 0) != 0 ? batches.inner : 1};
}

// As a kernel takes it.
inline StridedView view_of(const MatrixBatch& matrix, i64 inner_batches) {
  return {.data = matrix.data,
          .row_stride = matrix.row_stride,
          .column_stride = matrix.column_stride,
          .inner_batch_stride = from_end(matrix.batch_strides, 0, 0),
          .outer_batch_stride = from_end(matrix.batch_strides, 1, 0),
          .inner_batches = Divisor(u32(inner_batches))};
}

// The same for an ImageCoordinate, with up to three batch dimensions.
inline StridedView view_of(const MatrixBatch& array, const Dims& batch) {
  StridedView view = view_of(array, from_end(batch, 0, 1));
  if (batch.size() < 3) return view;
  view.depths = Divisor(u32(batch[1]));
  view.depth_stride = std::exchange(view.outer_batch_stride, array.batch_strides[0]);
  return view;
}

}  // namespace estoc::detail
