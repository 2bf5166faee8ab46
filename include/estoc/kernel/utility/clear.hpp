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
  const int end = arguments.groups.count != 0 ? rows_in_groups(arguments.groups, arguments.rows) : 0;

  using Chunk = Vector<u32, 4>;
  const i64 thread = blockIdx.x * utility_threads + threadIdx.x;
  for (int index = 0; index < arguments.count; ++index) {
    const DenseArray& array = arguments.arrays[index];
    u8* const first = array.data + end * array.row_bytes;
    const i64 bytes = array.bytes - end * array.row_bytes, head = lesser<i64>(-low_bits_of(first) % 16, bytes),
              vectors = (bytes - head) / 16;
    for (i64 i = thread; i < vectors; i += i64(gridDim.x) * utility_threads)
      arch::store_if(true, reinterpret_cast<Chunk*>(first + head) + i, Chunk{});
    if (thread < bytes - 16 * vectors) first[thread < head ? thread : thread + 16 * vectors] = 0;
  }
}

}  // namespace estoc::detail
