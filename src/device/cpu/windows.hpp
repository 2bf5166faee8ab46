// Implicit im2col: an array of a convolution seen as a matrix, without copying it.
#pragma once

#include "device/cpu/strided.hpp"

namespace estoc::detail::cpu {

// A row or a column is a mixed-radix number of three digits: image, height and width, or two taps and a channel.
using Digits = std::array<i64, 3>;

inline i64 count_of(const Digits& extents) { return extents[0] * extents[1] * extents[2]; }
inline i64 dot(const Digits& x, const Digits& y) { return x[0] * y[0] + x[1] * y[1] + x[2] * y[2]; }

// Consecutive rows or columns that differ only in their last digit.
struct Run {
  Digits digits;
  i64 skipped, length;  // `skipped` counts those in the runs before it

  [[nodiscard]] Run part(i64 begin, i64 end) const {
    return {{digits[0], digits[1], digits[2] + begin}, skipped + begin, end - begin};
  }
};

template <class Visit> void for_each_run(const Digits& extents, i64 first, i64 count, Visit visit) {
  Digits digits{first / extents[2] / extents[1], first / extents[2] % extents[1], first % extents[2]};
  for (i64 done = 0; done < count;) {
    const i64 length = std::min(count - done, extents[2] - digits[2]);
    visit(Run{digits, done, length});
    done += length;
    digits = digits[1] + 1 == extents[1] ? Digits{digits[0] + 1, 0, 0} : Digits{digits[0], digits[1] + 1, 0};
  }
}

// A quantity that is linear in the digits of a row and of a column.
struct Affine {
  i64 origin = 0;
  Digits by_row{}, by_column{};

  [[nodiscard]] i64 at(const Run& rows, const Run& columns) const {
    return origin + dot(by_row, rows.digits) + dot(by_column, columns.digits);
  }
  [[nodiscard]] Affine transposed() const { return {origin, by_column, by_row}; }
};

// The array's four indices for each element of a matrix. Those whose indices 1 or 2 lie outside it are padding.
// Within a rectangle index 1 is constant, and index 2 rises along at most one of the two runs.
struct Windows {
  Digits rows, columns;  // extents
  std::array<Affine, 4> index;

  [[nodiscard]] Windows transposed() const {
    return {
        columns, rows, {index[0].transposed(), index[1].transposed(), index[2].transposed(), index[3].transposed()}};
  }

  // Calls visit(row_run, column_run) for the rectangles that cover the block. Each has plain strides.
  template <class Visit> void for_each_rectangle(const Block& block, Visit visit) const {
    for_each_run(rows, block.row, block.rows, [&](const Run& row_run) {
      for_each_run(columns, block.column, block.columns, [&](const Run& column_run) { visit(row_run, column_run); });
    });
  }

  // The rectangle of `array` that starts where two runs do, which must not be in the padding.
  [[nodiscard]] Strided rectangle(const MatrixBatch& array, const Run& row_run, const Run& column_run) const {
    const i64 strides[] = {array.batch_strides[0], array.batch_strides[1], array.row_stride, array.column_stride};
    Strided matrix{array.data, array.dtype, 0, 0};
    i64 offset = 0;
    for (int i = 0; i < 4; ++i) {
      offset += index[i].at(row_run, column_run) * strides[i];
      if (row_run.length > 1) matrix.row_stride += index[i].by_row[2] * strides[i];
      if (column_run.length > 1) matrix.column_stride += index[i].by_column[2] * strides[i];
    }
    matrix.data += offset * size_of(array.dtype);
    return matrix;
  }
};

}  // namespace estoc::detail::cpu
