// Views of matrices in global memory. Strides count elements.
#pragma once

#include <estoc/core/divisor.hpp>
#include <estoc/core/packed.hpp>

namespace estoc {

enum class Layout { row_major, column_major };

ESTOC_HOST_DEVICE constexpr Layout transposed(Layout layout) {
  return layout == Layout::row_major ? Layout::column_major : Layout::row_major;
}

// An element of a batch of matrices.
struct Coordinate {
  int batch, row, column;
};

// A batch of matrices whose type and layout are known at compile time.
template <class T, Layout layout> struct Matrix {
  T* data;
  i64 rows, columns;
  i64 pitch;  // from one row to the next, or one column to the next
  i64 batches = 1, batch_stride = 0;

  // `count` matrices, by default one directly after another.
  [[nodiscard]] ESTOC_HOST_DEVICE Matrix batched(i64 count) const {
    return batched(count, pitch * (layout == Layout::row_major ? rows : columns));
  }
  [[nodiscard]] ESTOC_HOST_DEVICE Matrix batched(i64 count, i64 stride) const {
    return {data, rows, columns, pitch, count, stride};
  }

  // A T&, except for packed types; see `element`.
  ESTOC_HOST_DEVICE decltype(auto) operator[](Coordinate at) const {
    const i64 offset = layout == Layout::row_major ? at.row * pitch + at.column : at.column * pitch + at.row;
    return element(data, at.batch * batch_stride + offset);
  }
};

template <class T> ESTOC_HOST_DEVICE Matrix<T, Layout::row_major> row_major(T* data, i64 rows, i64 columns) {
  return {data, rows, columns, columns};
}
template <class T> ESTOC_HOST_DEVICE Matrix<T, Layout::row_major> row_major(T* data, i64 rows, i64 columns, i64 pitch) {
  return {data, rows, columns, pitch};
}
template <class T> ESTOC_HOST_DEVICE Matrix<T, Layout::column_major> column_major(T* data, i64 rows, i64 columns) {
  return {data, rows, columns, rows};
}
template <class T>
ESTOC_HOST_DEVICE Matrix<T, Layout::column_major> column_major(T* data, i64 rows, i64 columns, i64 pitch) {
  return {data, rows, columns, pitch};
}

namespace detail {

// An element of a convolution's array, whose batch counts through its images, their depths and their rows.
struct ImageCoordinate : Coordinate {};

// What a kernel knows of a matrix with any strides. The batch index covers two dimensions, so that one can be
// broadcast (stride 0) while the other is not.
struct StridedView {
  bool operator==(const StridedView&) const = default;

  void* data;
  i64 row_stride, column_stride, inner_batch_stride, outer_batch_stride;
  Divisor inner_batches;
  // Only an array with three spatial axes has this dimension, which lies between the two others.
  Divisor depths{};
  i64 depth_stride = 0;

  template <class T> ESTOC_HOST_DEVICE T* address(Coordinate at) const {
    const auto [outer, inner] = inner_batches.divide(at.batch);
    return static_cast<T*>(data) + (outer * outer_batch_stride + inner * inner_batch_stride) + at.row * row_stride +
           at.column * column_stride;
  }
  // Deduced, so that a list in braces means a Coordinate.
  template <class T, class At>
    requires is_same<At, ImageCoordinate>
  ESTOC_HOST_DEVICE T* address(At at) const {
    const auto [plane, inner] = inner_batches.divide(at.batch);
    const auto [outer, depth] = depths.divide(plane);
    return static_cast<T*>(data) + (outer * outer_batch_stride + depth * depth_stride + inner * inner_batch_stride) +
           at.row * row_stride + at.column * column_stride;
  }
};

}  // namespace detail
}  // namespace estoc
