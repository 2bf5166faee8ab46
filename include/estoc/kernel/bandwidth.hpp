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
    const auto [down, across] = grid.blocks_across.divide(block);
    const u32 index = down * height + (threadIdx.x >> grid.width_log2);
    const int piece = across * width + threadIdx.x % width;
    if (index >= grid.all_lines || piece >= grid.pieces) continue;
    const auto [batch, line] = grid.lines.divide(index);
    visit(Coordinate{int(batch), int(line), piece});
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

template <int bytes>
using BitsOf = Conditional<(bytes > 2), Conditional<bytes == 8, u64, u32>, Conditional<bytes == 2, u16, u8>>;

template <int element_bytes, bool splits_floats> ESTOC_DEVICE void repack(const RepackArguments& arguments) {
  using Bits = BitsOf<element_bytes>;
  constexpr int count = 16 / element_bytes;
  using Piece = Vector<Bits, count>;
  for_own_pieces(arguments.grid, [&](Coordinate at) {
    const int first = count * at.column, pieces = arguments.grid.pieces;
    const Bits* from = arguments.from.address<const Bits>({at.batch, at.row, first});
    Piece piece;
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i)
      piece.values[i] = first + i < arguments.line_length ? from[i * arguments.from.column_stride] : 0;
    const i64 line = i64(at.batch) * arguments.grid.lines.value + at.row;
    if constexpr (splits_floats)
      store_split(piece, static_cast<Vector<tf32, 4>*>(arguments.to) + 3 * line * pieces + at.column, pieces,
                  arguments.low_third);
    else
      static_cast<Piece*>(arguments.to)[line * pieces + at.column] = piece;
  });
}

template <int element_bytes> ESTOC_DEVICE void unfold(const UnfoldArguments& arguments) {
  using Bits = BitsOf<element_bytes>;
  constexpr int count = 16 / element_bytes;
  for_own_pieces(arguments.grid, [&](Coordinate at) {
    const StridedView& view = arguments.from;
    const int after_gap = at.column - arguments.gap_pieces;
    const auto [pixel, part] = arguments.pixel_pieces.divide(after_gap >= arguments.gap_start ? after_gap : at.column);
    auto [tap, channel] = arguments.channels.divide(count * part);
    const int w = arguments.first_w + int(pixel);
    const bool exists =
        u32(w) < u32(arguments.width) && (at.column < arguments.gap_start || after_gap >= arguments.gap_start);
    const u32 taps = exists ? arguments.taps : 0, channels = arguments.channels.value;
    u32 h = arguments.first_h + at.row * arguments.stride + tap * arguments.dilation;
    const Bits* from = static_cast<const Bits*>(view.data) + at.batch * view.outer_batch_stride +
                       int(h) * view.inner_batch_stride + w * view.row_stride + channel * view.column_stride;
    const i64 to_next_tap = arguments.dilation * view.inner_batch_stride - (channels - 1) * view.column_stride;
    Vector<Bits, count> piece;
    ESTOC_UNROLL
    for (Bits& element : piece.values) {
      element = arch::load_if(tap < taps && h < u32(arguments.height), from);
      const bool last = ++channel == channels;
      from += last ? to_next_tap : view.column_stride;
      channel = last ? 0 : channel;
      h += last ? arguments.dilation : 0;
      tap += u32(last);
    }
    const i64 line = i64(at.batch) * arguments.grid.lines.value + at.row;
    arch::store_if(true, static_cast<Vector<Bits, count>*>(arguments.to) + line * arguments.grid.pieces + at.column,
                   piece);
  });
}

ESTOC_DEVICE void clear(const ClearArguments& arguments) {
  for_own_pieces(arguments.grid, [&](Coordinate at) { arguments.words[at.column] = 0; });
}

ESTOC_DEVICE void clear_rest(const ClearRestArguments& arguments) {
  arch::wait_for_previous_kernel();
  arch::let_next_kernel_start();
  int end = 0;
  for (int group = arch::lane_index(); group < arguments.groups.count; group += arch::warp_size)
    end = arguments.groups.end_of(group, end, arguments.rows);
  for (int mask = 1; mask < arch::warp_size; mask *= 2) end = greater(end, int(arch::shuffle_xor(u32(end), mask)));

  using Piece = Vector<u32, 4>;
  u8* const first = arguments.data + end * arguments.row_bytes;
  const i64 bytes = (arguments.rows - end) * arguments.row_bytes, head = lesser<i64>(-low_bits_of(first) % 16, bytes),
            pieces = (bytes - head) / 16, thread = blockIdx.x * bandwidth_threads + threadIdx.x;
  for (i64 i = thread; i < pieces; i += i64(gridDim.x) * bandwidth_threads)
    arch::store_if(true, reinterpret_cast<Piece*>(first + head) + i, Piece{});
  if (thread < bytes - 16 * pieces) first[thread < head ? thread : thread + 16 * pieces] = 0;
}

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
ESTOC_DEVICE void finish_transposed_run(const SplitKReduceArguments& arguments, const Epilogue& epilogue,
                                        Coordinate at) {
  constexpr int each = 16 / sizeof(Sum), pieces = transposed_run_bytes / 16;
  at.column *= pieces * each;
  const auto* const from = reinterpret_cast<const Vector<Sum, each>*>(arguments.partial.address<const Sum>(at));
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
ESTOC_DEVICE void finish(const SplitKReduceArguments& arguments, const Epilogue& epilogue) {
  for_own_pieces(arguments.grid, [&](Coordinate piece) {
    if (arguments.transposed_columns != 0) return finish_transposed_run<Sum, D, Total>(arguments, epilogue, piece);
    Coordinate at = arguments.lines_are_columns ? Coordinate{piece.batch, piece.column, piece.row} : piece;
    if (arguments.row_groups.count != 0) {
      at.batch = arguments.row_groups.group_of(at.row);
      if (at.batch == arguments.row_groups.count) return;
    }
    const auto total = [&](int column) {
      const Sum* const first = arguments.partial.address<const Sum>({at.batch, at.row, column});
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
