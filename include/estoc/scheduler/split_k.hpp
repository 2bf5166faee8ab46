// Tile schedulers that reduce the slices of a split K within the kernel, in a fixed order.
#pragma once

#include <estoc/scheduler/scheduler_base.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// Serial split-K: the slices of a tile add to one set of partial sums in the workspace, one after another. Each block
// draws its work unit from counter 0, so the slice that it waits for has always started, in whatever order the GPU
// starts blocks. The other counters are the tiles' locks: each holds the number of slices added so far.
template <Tiling tiling, class Parameters> class SerialSplitKScheduler : public SchedulerBase<tiling, Parameters> {
 public:
  using SchedulerBase<tiling, Parameters>::SchedulerBase;

  // For the whole block. Uses the start of shared memory for a moment.
  ESTOC_DEVICE bool next(WorkTile& work) {
    const auto& arguments = this->arguments();
    const arch::SharedAddress ticket = arch::shared_address(arch::shared_memory());
    if (threadIdx.x == 0) arch::store_shared(ticket, arch::atomic_add(arguments.split.counters, 1));
    arch::sync_block();
    unit_ = arch::load_shared<u32>(ticket);
    arch::sync_block();
    work = work_of<tiling>(arguments.order[unit_], arguments);
    work.output = work.batch;
    return true;
  }

  template <class Acc, int rows, int columns>
  ESTOC_DEVICE bool fixup(Acc (&acc)[rows][columns], const WorkTile& /*work*/) const {
    const auto& arguments = this->arguments();
    const u32 tiles = arguments.order.tiles(), slice = unit_ / tiles, tile = unit_ % tiles, threads = blockDim.x;
    u32* const lock = arguments.split.counters + 1 + tile;
    Acc* const slots =
        static_cast<Acc*>(arguments.split.partial_sums) + u64(tile) * threads * (rows * columns) + threadIdx.x;
    if (slice != 0) {
      if (threadIdx.x == 0)
        while (arch::load_acquire(lock) != slice) arch::spin_pause();
      arch::sync_block();
      ESTOC_UNROLL
      for (u32 i = 0; i < rows * columns; ++i) {
        Acc& sum = acc[i / columns][i % columns];
        sum = plus(arch::load_coherent(slots + threads * i), sum);
      }
    }
    if (slice + 1 == arguments.order.slices.value) return true;
    ESTOC_UNROLL
    for (u32 i = 0; i < rows * columns; ++i) slots[threads * i] = acc[i / columns][i % columns];
    arch::fence_device();
    arch::sync_block();
    if (threadIdx.x == 0) arch::store_release(lock, slice + 1);
    return false;
  }

 private:
  u32 unit_ = 0;
};

// Cluster split-K: the slices are the blocks of a cluster, and reduce through distributed shared memory. Each block
// owns some of the tile's warps: it receives their partial sums from the other blocks, and writes their results. With
// one slice, blocks are persistent.
template <Tiling tiling, ClusterReduceBuffer reduce_buffer, class Parameters>
class ClusterSplitKScheduler : public SchedulerBase<tiling, Parameters> {
 public:
  using SchedulerBase<tiling, Parameters>::SchedulerBase;

  ESTOC_DEVICE static void init_barriers(arch::SharedAddress shared) {
    arch::mbarrier_init(shared + reduce_buffer.barrier_offset, 1);
  }
  // With a buffer that reuses the stages, `fixup` itself syncs the cluster before any block sends.
  static constexpr bool needs_cluster_sync = !reduce_buffer.reuses_stages;

  ESTOC_DEVICE bool next(WorkTile& work) {
    const TileOrder& order = this->arguments().order;
    if (block_ >= order.units) return false;
    const auto [tile, slice] = order.slices.divide(block_);
    work = work_of<tiling>(order[slice * order.tiles() + tile], this->arguments());
    work.output = work.batch;
    block_ += gridDim.x;
    return true;
  }

  template <class Acc, int m_tiles, int count>
  ESTOC_DEVICE bool fixup(Acc (&acc)[m_tiles][count], const WorkTile& /*work*/) const {
    const Divisor slices = this->arguments().order.slices;
    if (slices.value == 1) return true;
    if constexpr (reduce_buffer.reuses_stages) {  // the producers have exited, and so do not count
      arch::fence_release_shared();
      arch::cluster_arrive<true>();
      arch::cluster_wait();
    }

    constexpr u32 vectors = m_tiles * count / 4, vector_bytes = 16 * arch::warp_size,
                  warp_bytes = vectors * vector_bytes;
    const u32 slice = slices.divide(blockIdx.x).remainder, others = slices.value - 1;
    const auto [round, owner] = slices.divide(arch::warp_index());
    const arch::SharedAddress shared = arch::shared_address(arch::shared_memory());
    const arch::SharedAddress barrier = shared + reduce_buffer.barrier_offset;
    const arch::SharedAddress slots =
        shared + reduce_buffer.offset + round * others * warp_bytes + 16 * arch::lane_index();
    const auto vector = [&](u32 i) { return &acc[4 * i / count][4 * i % count]; };
    if (slice != owner) {
      const arch::SharedAddress to = arch::in_block(slots + (slice - u32(slice > owner)) * warp_bytes, owner),
                                full = arch::in_block(barrier, owner);
      ESTOC_UNROLL
      for (u32 i = 0; i < vectors; ++i) {
        const Acc* const from = vector(i);
        const float bits[] = {reinterpret_bits<float>(from[0]), reinterpret_bits<float>(from[1]),
                              reinterpret_bits<float>(from[2]), reinterpret_bits<float>(from[3])};
        arch::store_remote_async(to + vector_bytes * i, bits, full);
      }
      return false;
    }
    if (round == 0 && arch::lane_index() == 0)
      arch::mbarrier_arrive_expect(barrier,
                                   slices.divide(reduce_buffer.warps - slice + others).quotient * others * warp_bytes);
    arch::mbarrier_wait_cluster(barrier, 0);
    ESTOC_NO_UNROLL
    for (u32 other = 0; other < others; ++other) {
      ESTOC_UNROLL
      for (u32 i = 0; i < vectors; ++i) {
        const auto sent = arch::load_shared<Vector<Acc, 4>>(slots + other * warp_bytes + vector_bytes * i);
        ESTOC_UNROLL
        for (int v = 0; v < 4; ++v) vector(i)[v] = plus(vector(i)[v], sent.values[v]);
      }
    }
    return true;
  }

 private:
  u32 block_ = blockIdx.x;
};

}  // namespace estoc::detail
