// The kernels that write zeros.
#pragma once

#include <estoc/kernel/utility/row_grid.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

ESTOC_DEVICE void clear(const ClearArguments& arguments) {
  for_each_vector(arguments.grid, [&](Coordinate at) { arguments.words[at.column] = 0; });
}

ESTOC_DEVICE void clear_rest(const ClearRestArguments& arguments) {
  arch::wait_for_previous_kernel();
  arch::let_next_kernel_start();
  int end = 0;
  for (int group = arch::lane_index(); group < arguments.groups.count; group += arch::warp_size)
    end = arguments.groups.end_of(group, end, arguments.rows);
  for (int mask = 1; mask < arch::warp_size; mask *= 2) end = greater(end, int(arch::shuffle_xor(u32(end), mask)));

  using Chunk = Vector<u32, 4>;
  u8* const first = arguments.data + end * arguments.row_bytes;
  const i64 bytes = (arguments.rows - end) * arguments.row_bytes, head = lesser<i64>(-low_bits_of(first) % 16, bytes),
            vectors = (bytes - head) / 16, thread = blockIdx.x * utility_threads + threadIdx.x;
  for (i64 i = thread; i < vectors; i += i64(gridDim.x) * utility_threads)
    arch::store_if(true, reinterpret_cast<Chunk*>(first + head) + i, Chunk{});
  if (thread < bytes - 16 * vectors) first[thread < head ? thread : thread + 16 * vectors] = 0;
}

}  // namespace estoc::detail
