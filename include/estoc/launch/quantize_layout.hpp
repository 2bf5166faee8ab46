// Host only: the kernel and the grid that quantize rows.
#pragma once

#include <bit>

#include <estoc/kernel/utility/arguments.hpp>
#include <estoc/launch/layout_info.hpp>

namespace estoc::detail {

// A thread holds 32 elements of a block, or more where a whole block of threads cannot hold them all.
inline int quantize_threads_log2(i64 block_length) {
  return std::bit_width(u32(std::clamp<i64>(ceil_div(block_length, 32LL), 1, utility_threads) - 1));
}

inline LaunchShape quantize_shape(i64 blocks, i64 block_length) {
  return {.grid = {u32(ceil_div<i64>(blocks, utility_threads >> quantize_threads_log2(block_length)))},
          .block = {utility_threads},
          .shared_bytes = utility_threads / 32 * sizeof(float),
          .dependent = true};
}

inline QuantizeSpec quantize_spec(const MatrixBatch& from, const MatrixBatch& to, i64 block_length) {
  const int count = 16 / size_of(from.dtype);
  const bool aligned = from.columns % count == 0 && block_length % count == 0 && is_aligned(from, Layout::row_major) &&
                       is_aligned(to, Layout::row_major, count);
  return {from.dtype, to.dtype, aligned, aligned && count == 8 && block_length <= 32 * utility_threads ? 4 : 8};
}

inline QuantizeArguments quantize_arguments(const MatrixBatch& from, const MatrixBatch& to, const MatrixBatch& scales,
                                            BatchCounts batches, i64 block_length,
                                            const GroupOffsets& row_groups = {}) {
  const i64 blocks_in_row = std::max(ceil_div(from.columns, block_length), 1LL);
  return {.from = view_of(from, batches.inner),
          .to = view_of(to, batches.inner),
          .scales = view_of(scales, batches.inner),
          .rows = Divisor(u32(from.rows)),
          .blocks_in_row = Divisor(u32(blocks_in_row)),
          .blocks = u32(batches.total() * from.rows * blocks_in_row),
          .columns = int(from.columns),
          .block_length = int(block_length),
          .threads_log2 = quantize_threads_log2(block_length),
          .row_groups = row_groups};
}

}  // namespace estoc::detail
