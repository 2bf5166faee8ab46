// Where a warp's results go in the output matrix.
#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/operand/windows.hpp>

namespace estoc::detail {

struct SameRows {
  ESTOC_DEVICE int operator()(int row) const { return row; }
};

// If the rows are `scattered`, as in a strided dgrad or with tap reuse, `output_row` maps each row of the GEMM to a row
// of the matrix, or to -1.
template <bool scattered> struct Destination {
  const MatrixArgument& matrix;
  Coordinate origin;  // the warp's first element
  int batch;          // in `matrix`
  int rows, columns;  // where the GEMM ends, or the group in it
  Conditional<scattered, ResultPixels, SameRows> output_row{};

  [[nodiscard]] ESTOC_DEVICE bool holds(Coordinate at) const { return at.row < rows && at.column < columns; }
  // The coordinate to give an epilogue for the element at this offset from `origin`, clamped into bounds.
  [[nodiscard]] ESTOC_DEVICE Coordinate clamp(int row_offset, int column_offset) const {
    const int row = output_row(lesser(origin.row + row_offset, rows - 1));
    return {origin.batch, scattered ? greater(row, 0) : row, lesser(origin.column + column_offset, columns - 1)};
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
