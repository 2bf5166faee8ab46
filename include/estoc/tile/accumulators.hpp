// The accumulators of a warp: a tile of the result, in registers.
#pragma once

#include <estoc/core/view.hpp>
#include <estoc/tile/arithmetic.hpp>
#include <estoc/tile/lane_map.hpp>

namespace estoc {

// `Accumulators acc{};` starts them at zero.
template <class T, int rows_, int columns_, LaneMap map_> struct Accumulators {
  using Element = T;
  static constexpr LaneMap map = map_;
  static constexpr int rows = rows_, columns = columns_;
  // How many rows and columns each lane holds.
  static constexpr int own_rows = rows / map_.rows.lanes(), own_columns = columns / map_.columns.lanes();
  static_assert(rows % map_.rows.period() == 0 && columns % map_.columns.period() == 0);

  T values[own_rows][own_columns];

  // The row and the column of a lane's values[i][j].
  ESTOC_HOST_DEVICE static constexpr int row(u32 lane, int i) {
    constexpr LaneAxis axis = map_.rows;
    return axis.first(lane) + axis.offset(i);
  }
  ESTOC_HOST_DEVICE static constexpr int column(u32 lane, int j) {
    constexpr LaneAxis axis = map_.columns;
    return axis.first(lane) + axis.offset(j);
  }

  ESTOC_DEVICE void clear() { *this = {}; }

  // Calls visit(value, row, column) for each value of this lane, which it may change.
  template <class Visit> ESTOC_DEVICE void for_each(Visit visit) { visit_all(*this, visit); }
  template <class Visit> ESTOC_DEVICE void for_each(Visit visit) const { visit_all(*this, visit); }

  // For the whole warp. Combines all the values in row(lane, i), and gives each lane of that row the result.
  template <class Combine> [[nodiscard]] ESTOC_DEVICE T reduce_row(int i, Combine combine) const {
    return reduce_lanes(reduce_own<0, own_columns>(i, combine), combine);
  }

  // The same for one value from each of the lanes that share a row.
  template <class Value, class Combine> ESTOC_DEVICE static Value reduce_lanes(Value value, Combine combine) {
    constexpr u32 lane_bits = map_.columns.lane_bits;
    ESTOC_UNROLL
    for (u32 bit = 1; bit <= lane_bits; bit *= 2)
      if ((lane_bits & bit) != 0) value = combine(value, detail::from_lane_xor(value, bit));
    return value;
  }

  // Converts and writes the values that fall inside the matrix.
  template <class D, Layout layout> ESTOC_DEVICE void store(const Matrix<D, layout>& to, Coordinate corner) const {
    for_each([&](T value, int tile_row, int tile_column) {
      const Coordinate at{corner.batch, corner.row + tile_row, corner.column + tile_column};
      if (at.row < to.rows && at.column < to.columns) to[at] = convert<D>(value);
    });
  }

  // The same into a shared tile, as the A of a following GEMM.
  template <class Tile> ESTOC_DEVICE void store(const Tile& to, u32 first_row, u32 first_k) const {
    using Stored = typename Tile::Element;
    static_assert(bits_of<Stored> >= 8, "lanes cannot write parts of one byte");
    for_each([&](T value, int tile_row, int tile_column) {
      arch::store_shared(to.address(first_row + tile_row, first_k + tile_column), convert<Stored>(value));
    });
  }

 private:
  // As a tree, since a chain would make each instruction wait for the one before it.
  template <int first, int count, class Combine> ESTOC_DEVICE T reduce_own(int i, Combine& combine) const {
    if constexpr (count == 1)
      return values[i][first];
    else
      return combine(reduce_own<first, count / 2>(i, combine),
                     reduce_own<first + count / 2, count - count / 2>(i, combine));
  }

  template <class Self, class Visit> ESTOC_DEVICE static void visit_all(Self& self, Visit& visit) {
    const u32 lane = arch::lane_index();
    ESTOC_UNROLL
    for (int i = 0; i < own_rows; ++i) {
      ESTOC_UNROLL
      for (int j = 0; j < own_columns; ++j) visit(self.values[i][j], row(lane, i), column(lane, j));
    }
  }
};

}  // namespace estoc
