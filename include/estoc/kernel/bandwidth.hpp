// The kernels that only move data.
#pragma once

#include <estoc/epilogue/functors.hpp>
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

// The three stretches of a line that is split for tf32x3: small parts and large ones, in an order that `low_third`
// says, and then the large ones again. Only that last stretch keeps infinities, which would make NaN of the small
// products.
ESTOC_DEVICE void store_split(Vector<u32, 4> piece, Vector<tf32, 4>* to, int third_pieces, int low_third) {
  Vector<tf32, 4> low, finite, high;
  ESTOC_UNROLL
  for (int i = 0; i < 4; ++i) {
    const u32 bits = piece.values[i], magnitude = bits & 0x7fffffff;
    const bool is_finite = magnitude < 0x7f800000, would_overflow = is_finite && magnitude >= 0x7f7ff000;
    high.values[i] = tf32(reinterpret_bits<float>(would_overflow ? bits & ~0x1fffU : bits));
    finite.values[i] = is_finite ? high.values[i] : tf32{};
    low.values[i] = is_finite ? tf32(reinterpret_bits<float>(bits) - high.values[i]) : tf32{};
  }
  to[low_third * i64(third_pieces)] = low;
  to[(1 - low_third) * i64(third_pieces)] = finite;
  to[2 * i64(third_pieces)] = high;
}

template <int element_bytes, bool splits_floats> ESTOC_DEVICE void repack(const RepackArguments& arguments) {
  using Bits = Conditional<(element_bytes > 2), Conditional<element_bytes == 8, u64, u32>,
                           Conditional<element_bytes == 2, u16, u8>>;
  constexpr int count = 16 / element_bytes;
  using Piece = Vector<Bits, count>;
  for_own_pieces(arguments.grid, [&](Coordinate at) {
    const int first = count * at.column, pieces = arguments.grid.pieces;
    const Bits* from = arguments.from.address<const Bits>({at.batch, at.row, first});
    Piece piece;
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i)
      piece.values[i] = first + i < arguments.line_length ? from[i * arguments.from.column_stride] : 0;
    const i64 line = i64(at.batch) * arguments.grid.lines + at.row;
    if constexpr (splits_floats)
      store_split(piece, static_cast<Vector<tf32, 4>*>(arguments.to) + 3 * line * pieces + at.column, pieces,
                  arguments.low_third);
    else
      static_cast<Piece*>(arguments.to)[line * pieces + at.column] = piece;
  });
}

ESTOC_DEVICE void clear(const ClearArguments& arguments) {
  for_own_pieces(arguments.grid, [&](Coordinate at) { arguments.words[at.column] = 0; });
}

template <class Sum, class D, class Epilogue>
ESTOC_DEVICE void finish(const FinishArguments& arguments, const Epilogue& epilogue) {
  for_own_pieces(arguments.grid, [&](Coordinate piece) {
    const Coordinate at = arguments.lines_are_columns ? Coordinate{piece.batch, piece.column, piece.row} : piece;
    const auto total = [&](int column) {
      const Sum* const first = arguments.partial.address<const Sum>({at.batch, at.row, column});
      Sum sum = 0;
      for (int slice = 0; slice < arguments.slices; ++slice) sum = plus(sum, first[slice * arguments.slice_stride]);
      return sum;
    };
    const Sum second = arguments.second_offset != 0 ? total(at.column + arguments.second_offset) : 0;
    *arguments.d.address<D>(at) = convert<D>(apply_epilogue(epilogue, total(at.column), second, at));
  });
}

}  // namespace estoc::detail
