// Adds the partial sums in the workspace, in the order of their slices, and applies the epilogue.
#pragma once

#include <estoc/epilogue/functors.hpp>
#include <estoc/kernel/utility/row_grid.hpp>

namespace estoc::detail {

// In order, with `batch` loads in flight.
template <int batch, class Total, class Sum> ESTOC_DEVICE Total add_slices(const Sum* next, int slices, i64 stride) {
  Total sum = 0;
  ESTOC_NO_UNROLL
  for (int left = slices; left > 0; left -= batch) {
    Sum loaded[batch];
    ESTOC_UNROLL
    for (int i = 0; i < batch; ++i, next += stride) loaded[i] = arch::load_if(i < left, next);
    ESTOC_UNROLL
    for (int i = 0; i < batch; ++i) sum = plus<Total>(sum, loaded[i]);
  }
  return sum;
}

// A thread reads whole sectors of one row, and a warp writes neighbouring rows of each column.
template <class Sum, class D, class Total, class Epilogue>
ESTOC_DEVICE void reduce_transposed(const SplitKReduceArguments& arguments, const Epilogue& epilogue, Coordinate at) {
  constexpr int each = 16 / sizeof(Sum), pieces = transposed_chunk_bytes / 16;
  at.column *= pieces * each;
  const auto* const from = reinterpret_cast<const Vector<Sum, each>*>(arguments.partial_sums.address<const Sum>(at));
  const int left = arguments.transposed_columns - at.column;
  Vector<Sum, each> sums[pieces];
  ESTOC_UNROLL
  for (int i = 0; i < pieces; ++i) sums[i] = arch::load_if(i * each < left, from + i);
  D* to = arguments.d.address<D>(at);
  ESTOC_UNROLL
  for (int i = 0; i < pieces * each; ++i, ++at.column, to += arguments.d.column_stride) {
    if (i >= left) return;
    *to = convert<D>(apply_epilogue(epilogue, plus<Total>(0, sums[i / each].values[i % each]), Total(0), at));
  }
}

// With a `Total` of i64, integer slices add up without wrapping.
template <class Sum, class D, class Total = Sum, class Epilogue>
ESTOC_DEVICE void splitk_reduce(const SplitKReduceArguments& arguments, const Epilogue& epilogue) {
  for_each_vector(arguments.grid, [&](Coordinate piece) {
    if (arguments.transposed_columns != 0) return reduce_transposed<Sum, D, Total>(arguments, epilogue, piece);
    Coordinate at = arguments.column_major ? Coordinate{piece.batch, piece.column, piece.row} : piece;
    if (arguments.row_groups.count != 0) {
      at.batch = arguments.row_groups.group_of(at.row);
      if (at.batch == arguments.row_groups.count) return;
    }
    const auto total = [&](int column) {
      const Sum* const first = arguments.partial_sums.address<const Sum>({at.batch, at.row, column});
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
