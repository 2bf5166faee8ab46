// Adds the partial sums in the workspace, in the order of their slices, and applies the epilogue.
#pragma once

#include <estoc/epilogue/sinks.hpp>
#include <estoc/kernel/utility/row_grid.hpp>

namespace estoc::detail {

// Adds the slices in order, with `batch` loads in flight.
template <int batch, class Total, class Acc> ESTOC_DEVICE Total add_slices(const Acc* next, int slices, i64 stride) {
  Total sum = 0;
  ESTOC_NO_UNROLL
  for (int left = slices; left > 0; left -= batch) {
    Acc loaded[batch];
    ESTOC_UNROLL
    for (int i = 0; i < batch; ++i, next += stride) loaded[i] = arch::load_if(i < left, next);
    ESTOC_UNROLL
    for (int i = 0; i < batch; ++i) sum = plus<Total>(sum, loaded[i]);
  }
  return sum;
}

// With a `Total` of i64, integer slices add up without wrapping.
template <class Acc, class D, class Total = Acc, class Epilogue>
ESTOC_DEVICE void splitk_reduce(const SplitKReduceArguments& arguments, const Epilogue& epilogue) {
  for_each_vector(arguments.grid, [&](Coordinate cell) {
    ImageCoordinate at{arguments.column_major ? Coordinate{cell.batch, cell.column, cell.row} : cell};
    if (arguments.row_groups.count != 0) {
      at.batch = arguments.row_groups.group_of(at.row);
      if (at.batch == arguments.row_groups.count) return;
    }
    const u32 group = arguments.merged_groups.divide(arguments.group_batches.divide(at.batch).quotient).remainder;
    const auto total = [&](int column) {
      const Acc* const first = arguments.partial_sums.address<const Acc>(
          ImageCoordinate{{at.batch, at.row, column + int(group) * arguments.group_columns}});
      const int slices = arguments.slices;
      return slices <= 2    ? add_slices<2, Total>(first, slices, arguments.slice_stride)
             : slices <= 16 ? add_slices<8, Total>(first, slices, arguments.slice_stride)
                            : add_slices<24, Total>(first, slices, arguments.slice_stride);
    };
    ESTOC_NO_UNROLL
    for (u32 column = at.column; column < u32(arguments.columns); column += arguments.column_step) {
      at.column = int(column);
      const int first = at.column * arguments.column_factor;
      const Total second = arguments.second_offset != 0 ? total(first + arguments.second_offset) : 0;
      const decltype(apply_epilogue(epilogue, second, second, at)) results[] = {
          apply_epilogue(epilogue, total(first), second, at)};
      if (arguments.stores_d) *arguments.d.address<D>(at) = convert<D>(result_at(results[0], 0));
      store_to_sinks<Layout::row_major>(epilogue, results, at);
    }
  });
}

}  // namespace estoc::detail
