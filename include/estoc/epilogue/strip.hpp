#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/epilogue/strip_shape.hpp>
#include <estoc/operand/matrix_argument.hpp>

namespace estoc::detail {

// One strip buffer: how a warp fills it from its registers, and how it goes on to global memory.
template <StripShape shape> class Strip {
 public:
  ESTOC_DEVICE explicit Strip(arch::SharedAddress base) : base_(base) {}

  // `words` holds the strip's values in accumulator order, rounded to the result's type.
  ESTOC_DEVICE void fill(const u32* words) const {
    if constexpr (sizeof(T) == 2 && shape.has_stmatrix)
      fill_by_matrices(words);
    else
      fill_by_pairs(words);
  }

  ESTOC_DEVICE void store(const MatrixArgument& output, Coordinate origin) const {
    if constexpr (shape.path == StorePath::tma) {
      arch::fence_async_shared();
      arch::sync_warp();
      const auto [inner, outer] = output.map_batch(origin.batch);
      const int at[] = {row_major ? origin.column : origin.row, row_major ? origin.row : origin.column, inner, outer};
      if (arch::elect_one()) {
        arch::tma_store(output.map, at, base_);
        arch::tma_store_commit();
      }
    } else {
      arch::sync_warp();
      store_by_threads<shape.path == StorePath::vectors ? 16 / sizeof(T) : 1>(output, origin);
    }
  }

 private:
  using T = TypeOf<shape.type>;
  static constexpr bool row_major = shape.layout == Layout::row_major;
  static constexpr int width = shape.width(), line_length = shape.line_length();
  static constexpr arch::Swizzle swizzle = shape.swizzle();

  template <int count> struct alignas(count * sizeof(T)) Elements {
    T values[count];
  };

  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress address(u32 row, u32 column) const {
    const u32 index = row_major ? row * line_length + column : column * line_length + row;
    return base_ + arch::swizzled(index * sizeof(T), swizzle);
  }

  ESTOC_DEVICE void fill_by_matrices(const u32* words) const {
    constexpr int count = width == 8 ? 2 : 4;
    const u32 line = arch::lane_index() % 8, matrix = arch::lane_index() / 8 % count;
    ESTOC_UNROLL
    for (int first = 0; first < width; first += 4 * count) {
      u32 matrices[count];
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) matrices[i] = words[first / 4 + i];
      const u32 row = matrix % 2 * 8, column = first + matrix / 2 * 8;
      arch::stmatrix<!row_major>(row_major ? address(row + line, column) : address(row, column + line), matrices);
    }
  }

  ESTOC_DEVICE void fill_by_pairs(const u32* words) const {
    const u32 lane = arch::lane_index();
    ESTOC_UNROLL
    for (int i = 0; i < width / 4; ++i) {
      const u32 row = lane / 4 + i % 2 * 8, column = i / 2 * 8 + lane % 4 * 2;
      Elements<2> pair;
      if constexpr (sizeof(T) == 2)
        pair = reinterpret_bits<Elements<2>>(words[i]);
      else
        pair = {reinterpret_bits<T>(words[2 * i]), reinterpret_bits<T>(words[2 * i + 1])};
      if constexpr (row_major) {
        arch::store_shared(address(row, column), pair);
      } else {
        arch::store_shared(address(row, column), pair.values[0]);
        arch::store_shared(address(row, column + 1), pair.values[1]);
      }
    }
  }

  // Neighbouring lanes take neighbouring pieces of a line, `count` elements each.
  template <int count> ESTOC_DEVICE void store_by_threads(const MatrixArgument& output, Coordinate origin) const {
    T* const corner = output.view.address<T>(origin);
    const int rows_left = output.rows - origin.row, columns_left = output.columns - origin.column;
    ESTOC_NO_UNROLL
    for (int index = arch::lane_index() * count; index < 16 * width; index += arch::warp_size * count) {
      const int line = u32(index) / line_length, along = u32(index) % line_length;
      const int row = row_major ? line : along, column = row_major ? along : line;
      if (row >= rows_left || column >= columns_left) continue;
      T* const to = corner + row * output.view.row_stride + column * output.view.column_stride;
      *reinterpret_cast<Elements<count>*>(to) = arch::load_shared<Elements<count>>(address(row, column));
    }
  }

  arch::SharedAddress base_;
};

}  // namespace estoc::detail
