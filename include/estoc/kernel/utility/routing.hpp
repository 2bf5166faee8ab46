// The kernels before and after a layer of experts. Neither has an atomic, so both repeat bit for bit.
#pragma once

#include <estoc/kernel/utility/routing_arguments.hpp>
#include <estoc/kernel/utility/row_grid.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// The sums of `below` and of `own` over the block, and that of `own` over the threads before this one.
struct SlotCounts {
  u32 below, own, own_before;
};

ESTOC_DEVICE SlotCounts count_in_block(u32 below, u32 own) {
  u32 through = own;
  for (u32 distance = 1; distance < arch::warp_size; distance *= 2) {
    below += arch::shuffle_xor(below, distance);
    if (const u32 earlier = arch::shuffle_up(through, distance); arch::lane_index() >= distance) through += earlier;
  }
  using Pair = Vector<u32, 2>;
  const arch::SharedAddress warps = arch::shared_address(arch::shared_memory());
  const u32 warp = threadIdx.x / arch::warp_size;
  if (arch::lane_index() == arch::warp_size - 1)
    arch::store_shared(warps + warp * u32(sizeof(Pair)), Pair{{below, through}});
  arch::sync_block();
  SlotCounts counts{0, 0, through - own};
  for (u32 other = 0; other < blockDim.x / arch::warp_size; ++other) {
    const Pair sums = arch::load_shared<Pair>(warps + other * u32(sizeof(Pair)));
    counts.below += sums.values[0];
    counts.own += sums.values[1];
    counts.own_before += other < warp ? sums.values[1] : 0;
  }
  return counts;
}

// Each block reads all the slots and places those of one expert, so no block waits for another. The last block takes
// the slots that are skipped.
template <class Index> ESTOC_DEVICE void sort_slots(const SortArguments& arguments) {
  constexpr u32 batch = 16;  // loads in flight
  const u32 count = arguments.count, skipped = arguments.expert_count, threads = blockDim.x;
  const auto load = [&](u32 slot) {
    return arch::load_if(slot < count, static_cast<const Index*>(arguments.experts) + slot);
  };
  const auto checked = [&](Index expert) { return u64(expert) < skipped ? u32(expert) : skipped; };
  arch::wait_for_previous_kernel();
  arch::let_next_kernel_start();

  u32 below = 0, own = 0;
  u64 matches = 0;  // a bit for each of the thread's slots, modulo 64
  for (u32 first = 0; first * threads < count; first += batch) {
    Index experts[batch];
    ESTOC_UNROLL
    for (u32 i = 0; i < batch; ++i) experts[i] = load((first + i) * threads + threadIdx.x);
    u32 found = 0;
    ESTOC_UNROLL
    for (u32 i = 0; i < batch; ++i) {
      const u32 expert = (first + i) * threads + threadIdx.x < count ? checked(experts[i]) : ~0U;
      below += expert < blockIdx.x ? 1 : 0;
      own += expert == blockIdx.x ? 1 : 0;
      found |= expert == blockIdx.x ? 1U << i : 0;
    }
    matches |= u64(found) << first % 64;
  }

  const SlotCounts counts = count_in_block(below, own);
  const bool is_skipped = blockIdx.x == skipped, is_exact = count <= 64 * threads;
  if (threadIdx.x == 0 && !is_skipped) arguments.offsets[blockIdx.x] = int(counts.below + counts.own);
  for (u32 i = 0, position = counts.below + counts.own_before; own != 0; ++i) {
    const u32 slot = i * threads + threadIdx.x;
    if ((matches >> i % 64 & 1) == 0 || (!is_exact && checked(load(slot)) != blockIdx.x)) continue;
    arguments.slots[position] = int(slot);
    arguments.tokens[position] = is_skipped ? -1 : int(arguments.top.divide(slot).quotient);
    arguments.positions[slot] = is_skipped ? -1 : int(position);
    ++position;
    --own;
  }
}

template <class T, class Weight, int count> ESTOC_DEVICE void weighted_sum(const WeightedSumArguments& arguments) {
  using Chunk = Vector<T, count>;
  using Sum = SumOf<T>;
  constexpr int batch = 8;  // loads in flight
  for_each_vector(arguments.grid, [&](Coordinate at) {
    Sum sums[count] = {};
    ESTOC_NO_UNROLL
    for (int first = 0; first < arguments.top; first += batch) {
      const i64 slot = i64(at.row) * arguments.top + first;
      int positions[batch];
      ESTOC_UNROLL
      for (int i = 0; i < batch; ++i)
        positions[i] = arch::load_if(first + i < arguments.top, arguments.positions + slot + i);
      Chunk rows[batch];
      Weight weights[batch];
      ESTOC_UNROLL
      for (int i = 0; i < batch; ++i) {
        const bool exists = first + i < arguments.top && u32(positions[i]) < u32(arguments.row_count);
        rows[i] = arch::load_if(
            exists, static_cast<const Chunk*>(arguments.rows) + i64(positions[i]) * arguments.grid.vectors + at.column);
        weights[i] = arguments.weights == nullptr
                         ? Weight(1.0F)
                         : arch::load_if(exists, static_cast<const Weight*>(arguments.weights) + slot + i);
      }
      ESTOC_UNROLL
      for (int i = 0; i < batch * count; ++i)
        add_product(sums[i % count], weights[i / count], rows[i / count].values[i % count]);
    }
    arch::store_if(true, static_cast<Chunk*>(arguments.to) + i64(at.row) * arguments.grid.vectors + at.column,
                   rounded<T>(sums));
  });
}

}  // namespace estoc::detail
