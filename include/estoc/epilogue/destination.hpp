#pragma once

#include <estoc/operand/matrix_argument.hpp>

namespace estoc::detail {

// Where a warp's results go.
struct Destination {
  const MatrixArgument& matrix;
  Coordinate origin;  // the warp's first element, as the epilogue sees it
  int batch;          // in `matrix`
  int rows, columns;  // where it ends, or the group in it

  [[nodiscard]] ESTOC_DEVICE bool holds(Coordinate at) const { return at.row < rows && at.column < columns; }
  // The nearest element that exists.
  [[nodiscard]] ESTOC_DEVICE Coordinate inside(int down, int across) const {
    return {origin.batch, lesser(origin.row + down, rows - 1), lesser(origin.column + across, columns - 1)};
  }
};

}  // namespace estoc::detail
