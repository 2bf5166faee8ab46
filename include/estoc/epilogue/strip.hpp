#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/epilogue/destination.hpp>
#include <estoc/epilogue/strip_shape.hpp>

namespace estoc::detail {

// One strip buffer: how a warp fills it from its registers, and how it goes on to global memory.
template <StripShape shape> class Strip {
 public:
  using T = TypeOf<shape.type>;
  // Two neighbours in a row, as bits, so that they stay in one register.
  using Pair = Conditional<sizeof(T) == 1, u16, Conditional<sizeof(T) == 2, u32, Vector<u32, 2>>>;

  ESTOC_DEVICE explicit Strip(arch::SharedAddress base) : base_(base) {}

  // `pairs` holds the strip's values in accumulator order.
  ESTOC_DEVICE void fill(const Pair* pairs) const {
    if constexpr (sizeof(T) == 2)
      fill_by_matrices(pairs);
    else
      fill_by_pairs(pairs);
  }

  ESTOC_DEVICE void store(const Destination& to, Coordinate corner) const {
    if constexpr (shape.by_tma) arch::fence_async_shared();
    arch::sync_warp();
    if constexpr (!shape.by_tma) {
      store_by_threads<1>(to, corner);
    } else {
      // TMA clips to the matrix, but knows nothing of groups, which share out its lines.
      const bool cut = shape.ragged && (row_major ? corner.row + 16 > to.rows : corner.column + width > to.columns);
      if (cut) store_by_threads<16 / sizeof(T)>(to, corner);
      const auto [inner, outer] = to.matrix.map_batch(corner.batch);
      const int at[] = {row_major ? corner.column : corner.row, row_major ? corner.row : corner.column, inner, outer};
      if (arch::elect_one()) {
        if (!cut) arch::tma_store(to.matrix.map, at, base_);
        arch::tma_store_commit();
      }
    }
  }

 private:
  static constexpr bool row_major = shape.layout == Layout::row_major;
  static constexpr int width = shape.width(), line_length = shape.line_length();
  static constexpr arch::Swizzle swizzle = shape.swizzle();

  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress address(u32 row, u32 column) const {
    const u32 index = row_major ? row * line_length + column : column * line_length + row;
    return base_ + arch::swizzled(index * sizeof(T), swizzle);
  }

  ESTOC_DEVICE void fill_by_matrices(const Pair* pairs) const {
    constexpr int count = width == 8 ? 2 : 4;
    const u32 line = arch::lane_index() % 8, matrix = arch::lane_index() / 8 % count;
    ESTOC_UNROLL
    for (int first = 0; first < width; first += 4 * count) {
      u32 matrices[count];
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) matrices[i] = pairs[first / 4 + i];
      const u32 row = matrix % 2 * 8, column = first + matrix / 2 * 8;
      arch::stmatrix<!row_major>(row_major ? address(row + line, column) : address(row, column + line), matrices);
    }
  }

  ESTOC_DEVICE void fill_by_pairs(const Pair* pairs) const {
    const u32 lane = arch::lane_index();
    ESTOC_UNROLL
    for (int i = 0; i < width / 4; ++i) {
      const u32 row = lane / 4 + i % 2 * 8, column = i / 2 * 8 + lane % 4 * 2;
      const auto pair = reinterpret_bits<Vector<T, 2>>(pairs[i]);
      if constexpr (row_major) {
        arch::store_shared(address(row, column), pair);
      } else {
        arch::store_shared(address(row, column), pair.values[0]);
        arch::store_shared(address(row, column + 1), pair.values[1]);
      }
    }
  }

  // Neighbouring lanes take neighbouring pieces of a line, `count` elements each.
  template <int count> ESTOC_DEVICE void store_by_threads(const Destination& to, Coordinate corner) const {
    const StridedView& view = to.matrix.view;
    T* const first = view.address<T>(corner);
    const int rows_left = to.rows - corner.row, columns_left = to.columns - corner.column;
    ESTOC_NO_UNROLL
    for (int index = arch::lane_index() * count; index < 16 * width; index += arch::warp_size * count) {
      const int line = u32(index) / line_length, along = u32(index) % line_length;
      const int row = row_major ? line : along, column = row_major ? along : line;
      if (row >= rows_left || column >= columns_left) continue;
      *reinterpret_cast<Vector<T, count>*>(first + row * view.row_stride + column * view.column_stride) =
          arch::load_shared<Vector<T, count>>(address(row, column));
    }
  }

  arch::SharedAddress base_;
};

}  // namespace estoc::detail
