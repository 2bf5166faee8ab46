// Host only: the layout and alignment of an array.
#pragma once

#include <cstdint>

#include <estoc/launch/matrix_batch.hpp>

namespace estoc::detail {

// Whether the rows, or columns, are contiguous and start on multiples of `bytes`, as TMA and vector accesses need.
inline bool is_aligned(const MatrixBatch& matrix, Layout layout, int bytes = 16) {
  const bool row_major = layout == Layout::row_major;
  const auto fits = [&](i64 stride) {
    return stride >= 0 && stride < 1LL << 37 && (stride * size_of(matrix.dtype) & (bytes - 1)) == 0;
  };
  const bool contiguous =
      row_major ? matrix.columns == 1 || matrix.column_stride == 1 : matrix.rows == 1 || matrix.row_stride == 1;
  return (reinterpret_cast<std::uintptr_t>(matrix.data) & (bytes - 1)) == 0 && contiguous &&
         fits(row_major ? matrix.row_stride : matrix.column_stride) && std::ranges::all_of(matrix.batch_strides, fits);
}

inline std::optional<Layout> stride_order_of(const MatrixBatch& matrix) {
  const i64 row_stride = std::abs(matrix.row_stride), column_stride = std::abs(matrix.column_stride);
  if (matrix.rows > 1 && row_stride < column_stride) return Layout::column_major;
  if (matrix.columns > 1 && column_stride < row_stride) return Layout::row_major;
  return {};
}

inline LayoutInfo layout_info_in(const MatrixBatch& matrix, Layout layout, BatchCounts batches) {
  const int bytes = size_of(matrix.dtype);
  int alignment = 16 / bytes;
  while (alignment > 1 && !is_aligned(matrix, layout, alignment * bytes)) alignment /= 2;
  const bool row_major = layout == Layout::row_major;
  const i64 length = row_major ? matrix.columns : matrix.rows,
            pitch = row_major ? matrix.row_stride : matrix.column_stride;
  const int pitch_alignment = power_of_two_in(int(std::abs(pitch) % 128) * bytes + 128, 128);
  return {.layout = layout,
          .alignment = alignment,
          .length_alignment = power_of_two_in(int(length % 16) + 16, alignment),
          .pitch_alignment = pitch_alignment,
          .misaligned_rows = length * bytes > 128 && pitch_alignment < 128,
          .stride_order = stride_order_of(matrix),
          .matrices = distinct_matrices(matrix, batches)};
}

// In whichever layout suits the strides, and row-major if both do.
inline LayoutInfo layout_info(const MatrixBatch& matrix, BatchCounts batches) {
  const LayoutInfo info = layout_info_in(matrix, Layout::row_major, batches);
  if (info.alignment * size_of(matrix.dtype) == 16 || matrix.rows == 1) return info;
  const bool is_column_major = is_aligned(matrix, Layout::column_major) || matrix.columns == 1 ||
                               std::abs(matrix.row_stride) < std::abs(matrix.column_stride);
  return is_column_major ? layout_info_in(matrix, Layout::column_major, batches) : info;
}

// Of K-major matrices that no kernel needs to repack.
inline LayoutInfo dense_layout_info(BatchCounts matrices) {
  return {.layout = Layout::row_major,
          .alignment = 16,
          .length_alignment = 16,
          .pitch_alignment = 128,
          .misaligned_rows = false,
          .stride_order = Layout::row_major,
          .matrices = matrices};
}

// A 16-byte store, and a TMA store too, would overwrite what follows a row that ends inside it.
inline bool takes_vector_stores(const LayoutInfo& d, DType type) { return d.length_alignment * size_of(type) == 16; }

}  // namespace estoc::detail
