// Implicit im2col: an array of a convolution seen as a matrix, without copying it.
#pragma once

#include <numeric>

#include "device/cpu/strided.hpp"

namespace estoc::detail::cpu {

// One value for each dimension of an array: the image or the filter, D, H, W and the channel.
using Coordinates = std::array<i64, 5>;

// Here every convolution has three axes. One of two has a depth of 1.
inline Coordinates strides_of(const MatrixBatch& array) {
  const Dims& outer = array.batch_strides;
  return {outer[0], outer.size() == 3 ? outer[1] : 0, outer[outer.size() - 1], array.row_stride, array.column_stride};
}

inline std::array<ConvAxis, 3> three_axes(const ConvShape& shape) { return {shape.d(), shape.h(), shape.w()}; }

template <std::size_t n> i64 dot(const std::array<i64, n>& x, const std::array<i64, n>& y) {
  return std::inner_product(x.begin(), x.end(), y.begin(), 0LL);
}

// A row or a column is a mixed-radix number of four digits: an image and a pixel in it, or a tap and a channel.
using Digits = std::array<i64, 4>;

inline i64 count_of(const Digits& extents) { return extents[0] * extents[1] * extents[2] * extents[3]; }

// Consecutive rows or columns that differ only in their last digit.
struct Run {
  Digits digits;
  i64 skipped, length;  // `skipped` counts those in the runs before it

  [[nodiscard]] Run part(i64 begin, i64 end) const {
    return {{digits[0], digits[1], digits[2], digits[3] + begin}, skipped + begin, end - begin};
  }
};

// The runs that make up `count` consecutive rows or columns.
class Runs {
 public:
  Runs(const Digits& extents, i64 first, i64 count) : extents_(extents), count_(count) {
    for (int i = 3; i >= 0 && first != 0; --i) {
      const i64 carry = first < extents[i] ? 0 : extents[i] == 1 ? first : first / extents[i];
      first_[i] = first - carry * extents[i];
      first = carry;
    }
  }

  template <class Visit> void for_each(Visit visit) const {
    Digits digits = first_;
    for (i64 done = 0; done < count_;) {
      const i64 length = std::min(count_ - done, extents_[3] - digits[3]);
      visit(Run{digits, done, length});
      done += length;
      digits[3] = 0;
      for (int i = 2; i >= 0 && ++digits[i] == extents_[i]; --i) digits[i] = 0;
    }
  }

 private:
  Digits extents_, first_{};
  i64 count_;
};

// A quantity that is linear in the digits of a row and of a column.
struct Affine {
  i64 origin;
  Digits by_row, by_column;

  [[nodiscard]] i64 at(const Run& rows, const Run& columns) const {
    return origin + dot(by_row, rows.digits) + dot(by_column, columns.digits);
  }
  [[nodiscard]] Affine transposed() const { return {origin, by_column, by_row}; }
};

// An array, with the offset in it of each element of a matrix.
struct WindowedArray {
  const MatrixBatch* array;
  Affine offset;

  // The rectangle that starts where two runs do, which must not be in the padding.
  [[nodiscard]] Strided rectangle(const Run& row_run, const Run& column_run) const {
    return {array->data + offset.at(row_run, column_run) * size_of(array->dtype), array->dtype,
            row_run.length > 1 ? offset.by_row[3] : 0, column_run.length > 1 ? offset.by_column[3] : 0};
  }
};

// The array's coordinates for each element of a matrix. Those whose D, H or W lies outside it are padding.
// Within a rectangle D and H are constant, and W rises along at most one of the two runs.
struct Windows {
  Digits rows, columns;  // extents
  std::array<Affine, 5> coordinate;

  [[nodiscard]] Windows transposed() const {
    Windows result{columns, rows, {}};
    std::ranges::transform(coordinate, result.coordinate.begin(), &Affine::transposed);
    return result;
  }

  // Calls visit(row_run, column_run) for the rectangles that cover the block. Each has plain strides.
  template <class Visit> void for_each_rectangle(const Block& block, Visit visit) const {
    const Runs column_runs(columns, block.column, block.columns);
    Runs(rows, block.row, block.rows).for_each([&](const Run& row_run) {
      column_runs.for_each([&](const Run& column_run) { visit(row_run, column_run); });
    });
  }

  [[nodiscard]] WindowedArray over(const MatrixBatch& array) const {
    const Coordinates strides = strides_of(array);
    Affine offset{};
    for (int i = 0; i < 5; ++i) {
      offset.origin += coordinate[i].origin * strides[i];
      for (int j = 0; j < 4; ++j) {  // a digit that is always 0 may have a factor that would overflow
        if (rows[j] > 1) offset.by_row[j] += coordinate[i].by_row[j] * strides[i];
        if (columns[j] > 1) offset.by_column[j] += coordinate[i].by_column[j] * strides[i];
      }
    }
    return {&array, offset};
  }
};

}  // namespace estoc::detail::cpu
