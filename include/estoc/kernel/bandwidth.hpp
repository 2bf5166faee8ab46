// The kernels that only move data.
#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/kernel/bandwidth_arguments.hpp>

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

ESTOC_DEVICE void repack(const RepackArguments& arguments) {
  struct alignas(16) Piece {
    u16 elements[8];
  };
  for_own_pieces(arguments.grid, [&](Coordinate at) {
    const int first = 8 * at.column;
    const u16* from = arguments.from.address<const u16>({at.batch, at.row, first});
    Piece piece;
    ESTOC_UNROLL
    for (int i = 0; i < 8; ++i)
      piece.elements[i] = first + i < arguments.line_length ? from[i * arguments.from.column_stride] : 0;
    const i64 line = i64(at.batch) * arguments.grid.lines + at.row;
    static_cast<Piece*>(arguments.to)[line * arguments.grid.pieces + at.column] = piece;
  });
}

template <class D, class Epilogue>
ESTOC_DEVICE void finish(const FinishArguments& arguments, const Epilogue& epilogue) {
  for_own_pieces(arguments.grid, [&](Coordinate piece) {
    const Coordinate at = arguments.lines_are_columns ? Coordinate{piece.batch, piece.column, piece.row} : piece;
    float sum = 0;
    for (int slice = 0; slice < arguments.slices; ++slice)
      sum += arguments.partial.address<const float>(at)[slice * arguments.slice_stride];
    *arguments.d.address<D>(at) = D(epilogue(sum, at));
  });
}

}  // namespace estoc::detail
