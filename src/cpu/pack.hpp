// Packing absorbs an operand's type and strides, so one loop nest and one microkernel serve them all.
#pragma once

#include <algorithm>

#include <estoc/op/gemm_problem.hpp>

namespace estoc::detail::cpu {

// A rectangle of a matrix.
struct Block {
  i64 row, column, rows, columns;
};

template <class T> T* corner(const MatrixBatch& matrix, const Block& block) {
  return reinterpret_cast<T*>(matrix.data) + block.row * matrix.row_stride + block.column * matrix.column_stride;
}

// Writes a block, whose columns run along K, as panels of `width` rows. The last panel is padded with zeros.
template <class T, class Sum>
void pack_as(const MatrixBatch& matrix, const Block& block, i64 width, Sum* __restrict to) {
  const T* const from = corner<const T>(matrix, block);
  const i64 down = matrix.row_stride, along = matrix.column_stride, depth = block.columns;
  if (block.rows % width != 0) std::fill_n(to + block.rows / width * width * depth, width * depth, Sum{});
  if (down == 1) {
    for (i64 k = 0; k < depth; ++k)
      for (i64 first = 0; first < block.rows; first += width) {
        const T* source = from + first + k * along;
        Sum* target = to + first * depth + k * width;
        for (i64 i = 0, count = std::min(width, block.rows - first); i < count; ++i)
          target[i] = convert<Sum>(source[i]);
      }
    return;
  }
  for (i64 row = 0; row < block.rows; ++row) {
    const T* source = from + row * down;
    Sum* target = to + row / width * width * depth + row % width;
    for (i64 k = 0; k < depth; ++k) target[k * width] = convert<Sum>(source[k * along]);
  }
}

template <class Sum> void pack(const MatrixBatch& matrix, const Block& block, i64 width, Sum* to) {
  with_type(matrix.dtype, [&]<class T>(T) { pack_as<T>(matrix, block, width, to); });
}

}  // namespace estoc::detail::cpu
