// The filter with which several groups, or all stride phases, run as one; see operand/implicit_gemm.hpp.
#pragma once

#include <estoc/kernel/utility/row_grid.hpp>

namespace estoc::detail {

template <int element_bytes> ESTOC_DEVICE void merge_filter(const MergeFilterArguments& arguments) {
  using Bits = BitsOf<element_bytes>;
  constexpr int count = 16 / element_bytes;
  for_each_vector(arguments.grid, [&](Coordinate at) {
    const auto [group, group_row] = arguments.group_rows.divide(at.row);
    const auto [phase, row] = arguments.phases.channels.divide(group_row);
    const int tap = arguments.phases.tap_of(phase, at.batch), columns = tap < 0 ? 0 : arguments.group_columns;
    const int first =
        count * at.column - int(arguments.merged_groups.divide(group).remainder) * arguments.group_columns;
    const Bits* const from = arguments.from.address<const Bits>(ImageCoordinate{{greater(tap, 0), int(row), first}}) +
                             group * arguments.group_stride;
    Vector<Bits, count> vector;
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i)
      vector.values[i] = arch::load_if(u32(first + i) < u32(columns), from + i * arguments.from.column_stride);
    const i64 index = (i64(at.batch) * arguments.grid.rows.value + at.row) * arguments.grid.vectors + at.column;
    arch::store_if(true, static_cast<Vector<Bits, count>*>(arguments.to) + index, vector);
  });
}

}  // namespace estoc::detail
