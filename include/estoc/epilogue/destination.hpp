// Where a warp's results go in the output matrix.
#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/operand/merged_phases.hpp>

namespace estoc::detail {

struct SameRows {
  ESTOC_DEVICE ResultRow operator()(int row) const { return {0, row}; }
};

template <RowScatter scatter> struct Destination {
  const MatrixArgument& matrix;
  Coordinate origin;  // the warp's first element
  int batch;          // in `matrix`
  int rows, columns;  // where the GEMM ends, or the group in it
  Conditional<scatter.merges_phases, MergedPhasePixels<scatter>,
              Conditional<scatter.exists(), ResultPixels<scatter>, SameRows>>
      result_row{};
  const MatrixArgument* mirror = nullptr;  // the transposed matrix, if the results go there too

  [[nodiscard]] ESTOC_DEVICE Destination mirrored() const { return {*mirror, origin, batch, rows, columns}; }
  [[nodiscard]] ESTOC_DEVICE bool holds(Coordinate at) const { return at.row < rows && at.column < columns; }
  // Where an element of the GEMM lies in the result and in the epilogue's sources. Its row is -1 if nowhere.
  [[nodiscard]] ESTOC_DEVICE Coordinate in_result(Coordinate at) const {
    if constexpr (scatter.merges_phases) {
      const auto [phase, channel] = result_row.phases.channels.divide(at.column);
      const auto [image, row] = result_row(at.row, phase);
      return {at.batch + image, row, int(channel)};
    }
    const auto [image, row] = result_row(at.row);
    return {at.batch + image * int(matrix.view.inner_batches.value), row, at.column};
  }
  // The coordinate to give an epilogue for the element at this offset from `origin`, clamped into bounds.
  [[nodiscard]] ESTOC_DEVICE Coordinate clamp(int row_offset, int column_offset) const {
    Coordinate at = in_result(
        {origin.batch, lesser(origin.row + row_offset, rows - 1), lesser(origin.column + column_offset, columns - 1)});
    if (scatter.exists()) at.row = greater(at.row, 0);
    return at;
  }
};

// With `interleaved`, the result has a column for each two of the tile's.
template <RowScatter scatter, bool interleaved, class Arguments>
ESTOC_DEVICE Destination<scatter> destination_of(const Arguments& arguments, const WorkTile& work, Coordinate origin) {
  if constexpr (scatter.merges_phases)
    return {arguments.d, origin, work.output, work.rows, work.columns, {arguments.a.windows, arguments.phases}};
  else if constexpr (scatter.exists())
    return {arguments.d, origin, work.output, work.rows, work.columns, {arguments.a.windows, work.stride_phase}};
  else if constexpr (interleaved)
    return {arguments.d, {origin.batch, origin.row, origin.column / 2}, work.output, work.rows, work.columns / 2};
  else if constexpr (requires { arguments.mirror; })
    return {
        arguments.d, origin, work.output, work.rows, work.columns, {}, work.is_mirrored ? &arguments.mirror : nullptr};
  else
    return {arguments.d, origin, work.output, work.rows, work.columns};
}

}  // namespace estoc::detail
