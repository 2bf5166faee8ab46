#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/operand/windows.hpp>

namespace estoc::detail {

struct SameRows {
  ESTOC_DEVICE int operator()(int row) const { return row; }
};

// Where a warp's results go. If they are `scattered`, each row of the product has its own place in the matrix, or none.
template <bool scattered> struct Destination {
  const MatrixArgument& matrix;
  Coordinate origin;  // the warp's first element
  int batch;          // in `matrix`
  int rows, columns;  // where the product ends, or the group in it
  Conditional<scattered, ResultPixels, SameRows> place_of{};

  [[nodiscard]] ESTOC_DEVICE bool holds(Coordinate at) const { return at.row < rows && at.column < columns; }
  // For an epilogue: this element, or if it does not exist, one that does.
  [[nodiscard]] ESTOC_DEVICE Coordinate inside(int down, int across) const {
    const int row = place_of(lesser(origin.row + down, rows - 1));
    return {origin.batch, scattered ? greater(row, 0) : row, lesser(origin.column + across, columns - 1)};
  }
};

template <bool scattered, class Arguments>
ESTOC_DEVICE Destination<scattered> destination_of(const Arguments& arguments, const WorkTile& work,
                                                   Coordinate origin) {
  if constexpr (scattered)
    return {arguments.d, origin, work.output, work.rows, work.columns, {arguments.a.windows, work.stride_phase}};
  else
    return {arguments.d, origin, work.output, work.rows, work.columns};
}

}  // namespace estoc::detail
