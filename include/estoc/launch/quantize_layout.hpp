// Host only: the kernel and the grid that quantize rows.
#pragma once

#include <bit>

#include <estoc/kernel/utility/arguments.hpp>
#include <estoc/launch/layout_info.hpp>

namespace estoc::detail {

inline constexpr int transposed_quantize_columns = 16;  // that a thread holds

// A thread holds 32 elements of a block, or more where a whole block of threads cannot hold them all.
inline int quantize_threads_log2(i64 block_length, int threads_down) {
  const i64 threads = ceil_div<i64>(block_length, threads_down != 0 ? transposed_quantize_columns : 32);
  return std::bit_width(u32(std::clamp<i64>(threads, 1, utility_threads / std::max(threads_down, 1)) - 1));
}

inline LaunchShape quantize_shape(i64 blocks, i64 block_length, int threads_down = 0) {
  const int maxima = std::max(8 * threads_down, 1);  // that a warp shares
  return {.grid = {u32(ceil_div<i64>(blocks, utility_threads >> quantize_threads_log2(block_length, threads_down)))},
          .block = {utility_threads},
          .shared_bytes = u32(utility_threads / 32 * maxima * sizeof(float)),
          .dependent = true};
}

inline QuantizeSpec quantize_spec(const MatrixBatch& from, const MatrixBatch& to, i64 block_length) {
  const int count = 16 / size_of(from.dtype);
  const auto stores_vectors = [&](int length) {
    return from.columns % length == 0 && block_length % length == 0 && is_aligned(to, Layout::row_major, length);
  };
  if (stride_order_of(from) == Layout::column_major && from.rows % count == 0 &&
      is_aligned(from, Layout::column_major)) {
    // With fewer threads down, reads are shorter, but more of a block stays in registers.
    const int threads_down = block_length > 1024 && block_length <= 4096 ? 2 : 4;
    return {from.dtype, to.dtype, stores_vectors(transposed_quantize_columns), transposed_quantize_columns,
            threads_down};
  }
  const bool aligned = stores_vectors(count) && is_aligned(from, Layout::row_major);
  return {from.dtype, to.dtype, aligned, aligned && count == 8 && block_length <= 32 * utility_threads ? 4 : 8};
}

inline QuantizeArguments quantize_arguments(const MatrixBatch& from, const MatrixBatch& to, const MatrixBatch& scales,
                                            BatchCounts batches, i64 block_length,
                                            const GroupOffsets& row_groups = {}) {
  const QuantizeSpec spec = quantize_spec(from, to, block_length);
  const i64 rows = from.rows / (spec.transposes() ? spec.vector_length() : 1);
  const i64 blocks_in_row = std::max(ceil_div(from.columns, block_length), 1LL);
  return {.from = view_of(from, batches.inner),
          .to = view_of(to, batches.inner),
          .scales = view_of(scales, batches.inner),
          .rows = Divisor(u32(rows)),
          .blocks_in_row = Divisor(u32(blocks_in_row)),
          .blocks = u32(batches.total() * rows * blocks_in_row),
          .columns = int(from.columns),
          .block_length = int(block_length),
          .threads_log2 = quantize_threads_log2(block_length, spec.threads_down),
          .row_groups = row_groups};
}

}  // namespace estoc::detail
