// The kernels that only move data.
#pragma once

#include <estoc/kernel/bandwidth_arguments.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// Calls visit({batch, line, piece}) for this thread's pieces.
template <class Visit> ESTOC_DEVICE void for_own_pieces(const LineGrid& grid, Visit visit) {
  arch::wait_for_previous_kernel();
  arch::let_next_kernel_start();
  const u32 width = 1U << grid.width_log2, height = bandwidth_threads >> grid.width_log2;
  for (u32 block = blockIdx.x; block < grid.blocks; block += gridDim.x) {
    const auto [rest, across] = grid.blocks_across.divide(block);
    const auto [batch, down] = grid.blocks_down.divide(rest);
    const int line = down * height + (threadIdx.x >> grid.width_log2), piece = across * width + threadIdx.x % width;
    if (line < grid.lines && piece < grid.pieces) visit(Coordinate{int(batch), line, piece});
  }
}

template <int element_bytes> ESTOC_DEVICE void repack(const RepackArguments& arguments) {
  using Bits = Conditional<(element_bytes > 2), Conditional<element_bytes == 8, u64, u32>,
                           Conditional<element_bytes == 2, u16, u8>>;
  constexpr int count = 16 / element_bytes;
  using Piece = Vector<Bits, count>;
  for_own_pieces(arguments.grid, [&](Coordinate at) {
    const int first = count * at.column;
    const Bits* from = arguments.from.address<const Bits>({at.batch, at.row, first});
    Piece piece;
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i)
      piece.values[i] = first + i < arguments.line_length ? from[i * arguments.from.column_stride] : 0;
    const i64 line = i64(at.batch) * arguments.grid.lines + at.row;
    static_cast<Piece*>(arguments.to)[line * arguments.grid.pieces + at.column] = piece;
  });
}

ESTOC_DEVICE void clear(const ClearArguments& arguments) {
  for_own_pieces(arguments.grid, [&](Coordinate at) { arguments.words[at.column] = 0; });
}

template <class Sum, class D, class Epilogue>
ESTOC_DEVICE void finish(const FinishArguments& arguments, const Epilogue& epilogue) {
  for_own_pieces(arguments.grid, [&](Coordinate piece) {
    const Coordinate at = arguments.lines_are_columns ? Coordinate{piece.batch, piece.column, piece.row} : piece;
    Sum sum = 0;
    for (int slice = 0; slice < arguments.slices; ++slice)
      sum = plus(sum, arguments.partial.address<const Sum>(at)[slice * arguments.slice_stride]);
    *arguments.d.address<D>(at) = convert<D>(epilogue(sum, at));
  });
}

}  // namespace estoc::detail
