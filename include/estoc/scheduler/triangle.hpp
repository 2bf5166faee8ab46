// The lower triangle of a symmetric result. Plain C++, for the host too.
#pragma once

#include <estoc/scheduler/tile_order.hpp>

namespace estoc::detail {

// The result is cut into squares of whole work units. As in LAPACK's rectangular full packed format, the triangle's
// short rows of squares are turned round to fill up its long rows, so that a TileOrder can walk it as a rectangle.
//
//   a . . .
//   b c . .      d e f c b
//   d e f .      g h i j a
//   g h i j
struct Triangle {
  u32 side = 0;                         // in squares
  Divisor square_rows, square_columns;  // in units

  // Of the rectangle, in units.
  [[nodiscard]] ESTOC_HOST_DEVICE u32 rows() const { return (side - side / 2) * square_rows.value; }
  [[nodiscard]] ESTOC_HOST_DEVICE u32 columns() const { return (side | 1) * square_columns.value; }

  // Moves a unit from the rectangle to the triangle, and says whether its square lies below the diagonal.
  ESTOC_HOST_DEVICE bool unfold(WorkUnit& unit) const {
    const auto [folded_row, inner_row] = square_rows.divide(unit.row);
    const auto [folded_column, inner_column] = square_columns.divide(unit.column);
    const bool is_turned = folded_column > side / 2 + folded_row;
    const u32 row = is_turned ? side / 2 - 1 - folded_row : side / 2 + folded_row,
              column = is_turned ? (side | 1) - 1 - folded_column : folded_column;
    unit.row = int(row * square_rows.value + inner_row);
    unit.column = int(column * square_columns.value + inner_column);
    return row != column;
  }
};

}  // namespace estoc::detail
