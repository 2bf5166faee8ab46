// Adds the partial sums in the workspace, in the order of their slices, and applies the epilogue.
#pragma once

#include <estoc/epilogue/functors.hpp>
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

// A thread reads full sectors of one row, and a warp writes consecutive rows of each column.
template <class Acc, class D, class Total, class Epilogue>
ESTOC_DEVICE void reduce_transposed(const SplitKReduceArguments& arguments, const Epilogue& epilogue, Coordinate at) {
  constexpr int vector_length = 16 / sizeof(Acc), vectors = transposed_chunk_bytes / 16;
  at.column *= vectors * vector_length;
  const auto* const from =
      reinterpret_cast<const Vector<Acc, vector_length>*>(arguments.partial_sums.address<const Acc>(at));
  const int left = arguments.transposed_columns - at.column;
  Vector<Acc, vector_length> partials[vectors];
  ESTOC_UNROLL
  for (int i = 0; i < vectors; ++i) partials[i] = arch::load_if(i * vector_length < left, from + i);
  D* to = arguments.d.address<D>(at);
  ESTOC_UNROLL
  for (int i = 0; i < vectors * vector_length; ++i, ++at.column, to += arguments.d.column_stride) {
    if (i >= left) return;
    *to = convert<D>(
        apply_epilogue(epilogue, plus<Total>(0, partials[i / vector_length].values[i % vector_length]), Total(0), at));
  }
}

// With a `Total` of i64, integer slices add up without wrapping.
template <class Acc, class D, class Total = Acc, class Epilogue>
ESTOC_DEVICE void splitk_reduce(const SplitKReduceArguments& arguments, const Epilogue& epilogue) {
  for_each_vector(arguments.grid, [&](Coordinate cell) {
    if (arguments.transposed_columns != 0) return reduce_transposed<Acc, D, Total>(arguments, epilogue, cell);
    Coordinate at = arguments.column_major ? Coordinate{cell.batch, cell.column, cell.row} : cell;
    if (arguments.row_groups.count != 0) {
      at.batch = arguments.row_groups.group_of(at.row);
      if (at.batch == arguments.row_groups.count) return;
    }
    const auto total = [&](int column) {
      const Acc* const first = arguments.partial_sums.address<const Acc>({at.batch, at.row, column});
      const int slices = arguments.slices;
      return slices <= 2    ? add_slices<2, Total>(first, slices, arguments.slice_stride)
             : slices <= 16 ? add_slices<8, Total>(first, slices, arguments.slice_stride)
                            : add_slices<24, Total>(first, slices, arguments.slice_stride);
    };
    const Total second = arguments.second_offset != 0 ? total(at.column + arguments.second_offset) : 0;
    *arguments.d.address<D>(at) = convert<D>(apply_epilogue(epilogue, total(at.column), second, at));
  });
}

}  // namespace estoc::detail
