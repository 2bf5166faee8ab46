// How the utility kernels walk their arrays.
#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/kernel/utility/arguments.hpp>

namespace estoc::detail {

// Calls visit({batch, row, vector}) for this thread's vectors, in a grid-stride loop.
template <class Visit> ESTOC_DEVICE void for_each_vector(const RowGrid& grid, Visit visit) {
  arch::wait_for_previous_kernel();
  arch::let_next_kernel_start();
  const u32 width = 1U << grid.width_log2, height = utility_threads >> grid.width_log2;
  for (u32 block = blockIdx.x; block < grid.blocks; block += gridDim.x) {
    const auto [block_row, block_column] = grid.column_blocks.divide(block);
    const u32 index = block_row * height + (threadIdx.x >> grid.width_log2);
    const int vector = block_column * width + threadIdx.x % width;
    if (index >= grid.all_rows || vector >= grid.vectors) continue;
    const auto [batch, row] = grid.rows.divide(index);
    visit(Coordinate{int(batch), int(row), vector});
  }
}

// For a whole warp: where the last group ends, or all `rows` if there are no groups.
ESTOC_DEVICE int rows_in_groups(const GroupOffsets& groups, int rows) {
  if (groups.count == 0) return rows;
  int end = 0;
  for (int group = arch::lane_index(); group < groups.count; group += arch::warp_size)
    end = groups.end_of(group, end, rows);
  for (int mask = 1; mask < arch::warp_size; mask *= 2) end = greater(end, int(arch::shuffle_xor(u32(end), mask)));
  return end;
}

template <int bytes>
using BitsOf = Conditional<(bytes > 2), Conditional<bytes == 8, u64, u32>, Conditional<bytes == 2, u16, u8>>;

}  // namespace estoc::detail
