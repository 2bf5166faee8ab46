// Host only: the arrays of a convolution, as the matrices of its implicit GEMM.
#pragma once

#include <estoc/launch/matrix_batch.hpp>

namespace estoc::detail {

// Those of all an array's dimensions.
inline Dims strides_of(const MatrixBatch& array) {
  Dims strides = array.batch_strides;
  strides.push_back(array.row_stride);
  strides.push_back(array.column_stride);
  return strides;
}

// All but the last two.
inline Dims batch_part(const Dims& dims) {
  Dims batch;
  for (int i = 0; i + 2 < dims.size(); ++i) batch.push_back(dims[i]);
  return batch;
}

// With the memory and the type of `array`.
inline MatrixBatch restrided(const MatrixBatch& array, const Dims& extents, const Dims& strides) {
  return {array.data,
          array.dtype,
          from_end(extents, 1, 1),
          from_end(extents, 0, 1),
          from_end(strides, 1, 0),
          from_end(strides, 0, 0),
          batch_part(strides)};
}

struct JoinedDimension {
  i64 extent = 1, stride = 0;
};

// The dimensions from `first` to before `end` as one, if a single stride walks them.
inline std::optional<JoinedDimension> joined(const MatrixBatch& array, const Dims& extents, int first, int end) {
  const Dims strides = strides_of(array);
  JoinedDimension all;
  for (int i = end - 1; i >= first; all.extent *= extents[i--]) {
    if (extents[i] <= 1) continue;
    if (all.extent <= 1)
      all.stride = strides[i];
    else if (strides[i] != all.stride * all.extent)
      return std::nullopt;
  }
  return all;
}

// Rows are pixels, and columns channels: one matrix, or one for each image as the outer batch.
inline std::optional<MatrixBatch> as_pixel_matrix(const MatrixBatch& array, const Dims& extents,
                                                  bool per_image = false) {
  const std::optional<JoinedDimension> pixels = joined(array, extents, per_image ? 1 : 0, extents.size() - 1);
  if (!pixels) return std::nullopt;
  return MatrixBatch{array.data,
                     array.dtype,
                     pixels->extent,
                     array.columns,
                     pixels->stride,
                     array.column_stride,
                     {per_image ? array.batch_strides[0] : 0, 0}};
}

// An array with the result's extents, as the matrices that the kernel computes, with the groups as the inner batch.
inline std::optional<MatrixBatch> as_result_matrices(const MatrixBatch& array, const ConvShape& shape, bool per_image) {
  const Dims extents = shape.d_extents();
  if (shape.pass != ConvPass::wgrad) {
    std::optional<MatrixBatch> matrices = as_pixel_matrix(array, extents, per_image);
    if (!matrices) return std::nullopt;
    matrices->columns = shape.result_channels();
    matrices->batch_strides[1] = shape.groups > 1 ? matrices->columns * array.column_stride : 0;
    return matrices;
  }
  // A row of dw is one filter, so one stride must walk its taps and channels.
  const i64 filter_stride = array.batch_strides[0];
  const std::optional<JoinedDimension> filter = joined(array, extents, 1, extents.size());
  if (!filter) return std::nullopt;
  return MatrixBatch{.data = array.data,
                     .dtype = array.dtype,
                     .rows = shape.filters,
                     .columns = filter->extent,
                     .row_stride = filter_stride,
                     .column_stride = filter->stride,
                     .batch_strides = {0, shape.groups > 1 ? shape.filters * filter_stride : 0}};
}

// The filter of fprop or dgrad as B, N x K, with a batch dimension for each axis of taps.
inline MatrixBatch as_tap_matrices(const MatrixBatch& w, const ConvShape& shape) {
  MatrixBatch taps{w.data, w.dtype, shape.groups * shape.filters, w.columns, w.batch_strides[0], w.column_stride, {}};
  const Dims strides = strides_of(w);
  for (int axis = 1; axis <= shape.rank; ++axis) taps.batch_strides.push_back(strides[axis]);
  return shape.pass == ConvPass::dgrad ? transposed(taps) : taps;
}

// A kernel counts the taps along D and H together; see FilterTap.
inline std::optional<JoinedDimension> tap_rows(const MatrixBatch& w, const ConvShape& shape) {
  return joined(w, shape.w_extents(), 1, shape.rank);
}

}  // namespace estoc::detail
