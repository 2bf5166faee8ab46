// Schedules that add up the slices of a split K within the kernel, in a fixed order. Each block takes one unit.
#pragma once

#include <estoc/scheduler/scheduler_base.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// The slices of a tile add to one set of sums in turn. Blocks draw their units from a counter, so the slice that a
// block waits for has always started, in whatever order the GPU starts blocks. The other counters hold the slices that
// each tile has added.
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

  template <class Sum, int rows, int columns>
  ESTOC_DEVICE bool fixup(Sum (&sums)[rows][columns], const WorkTile& /*work*/) const {
    const auto& arguments = this->arguments();
    const u32 tiles = arguments.order.tiles(), slice = unit_ / tiles, tile = unit_ % tiles, threads = blockDim.x;
    u32* const turn = arguments.split.counters + 1 + tile;
    Sum* const own = static_cast<Sum*>(arguments.split.sums) + u64(tile) * threads * (rows * columns) + threadIdx.x;
    if (slice != 0) {
      if (threadIdx.x == 0)
        while (arch::load_acquire(turn) != slice) arch::spin_pause();
      arch::sync_block();
      ESTOC_UNROLL
      for (u32 i = 0; i < rows * columns; ++i) {
        Sum& sum = sums[i / columns][i % columns];
        sum = plus(arch::load_coherent(own + threads * i), sum);
      }
    }
    if (slice + 1 == arguments.order.slices.value) return true;
    ESTOC_UNROLL
    for (u32 i = 0; i < rows * columns; ++i) own[threads * i] = sums[i / columns][i % columns];
    arch::fence_device();
    arch::sync_block();
    if (threadIdx.x == 0) arch::store_release(turn, slice + 1);
    return false;
  }

 private:
  u32 unit_ = 0;
};

// The slices are the blocks of a cluster, which also share out the tile's warps: each adds up and writes the sums of
// some of them. With one slice, blocks are persistent.
template <Tiling tiling, ClusterReduceBuffer reduce_buffer, class Parameters>
class ClusterSplitKScheduler : public SchedulerBase<tiling, Parameters> {
 public:
  using SchedulerBase<tiling, Parameters>::SchedulerBase;

  ESTOC_DEVICE static void init_barriers(arch::SharedAddress shared) {
    arch::mbarrier_init(shared + reduce_buffer.barrier_offset, 1);
  }
  // With a buffer that reuses the stages, `fixup` itself syncs the cluster before any block sends.
  [[nodiscard]] ESTOC_DEVICE u32 reducing_blocks() const {
    return reduce_buffer.reuses_stages ? 1 : this->arguments().order.slices.value;
  }

  ESTOC_DEVICE bool next(WorkTile& work) {
    const TileOrder& order = this->arguments().order;
    if (block_ >= order.units) return false;
    const auto [tile, slice] = order.slices.divide(block_);
    work = work_of<tiling>(order[slice * order.tiles() + tile], this->arguments());
    work.output = work.batch;
    block_ += gridDim.x;
    return true;
  }

  template <class Sum, int slabs, int count>
  ESTOC_DEVICE bool fixup(Sum (&sums)[slabs][count], const WorkTile& /*work*/) const {
    const Divisor slices = this->arguments().order.slices;
    if (slices.value == 1) return true;
    if constexpr (reduce_buffer.reuses_stages) {  // the producers have exited, and so do not count
      arch::fence_release_shared();
      arch::cluster_arrive<true>();
      arch::cluster_wait();
    }

    constexpr u32 pieces = slabs * count / 4, piece_bytes = 16 * arch::warp_size, warp_bytes = pieces * piece_bytes;
    const u32 slice = slices.divide(blockIdx.x).remainder, others = slices.value - 1;
    const auto [round, owner] = slices.divide(arch::warp_index());
    const arch::SharedAddress shared = arch::shared_address(arch::shared_memory());
    const arch::SharedAddress barrier = shared + reduce_buffer.barrier_offset;
    const arch::SharedAddress own =
        shared + reduce_buffer.offset + round * others * warp_bytes + 16 * arch::lane_index();
    const auto piece = [&](u32 i) { return &sums[4 * i / count][4 * i % count]; };
    if (slice != owner) {
      const arch::SharedAddress to = arch::in_block(own + (slice - u32(slice > owner)) * warp_bytes, owner),
                                full = arch::in_block(barrier, owner);
      ESTOC_UNROLL
      for (u32 i = 0; i < pieces; ++i) {
        const Sum* const from = piece(i);
        const float bits[] = {reinterpret_bits<float>(from[0]), reinterpret_bits<float>(from[1]),
                              reinterpret_bits<float>(from[2]), reinterpret_bits<float>(from[3])};
        arch::store_remote_async(to + piece_bytes * i, bits, full);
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
      for (u32 i = 0; i < pieces; ++i) {
        const auto sent = arch::load_shared<Vector<Sum, 4>>(own + other * warp_bytes + piece_bytes * i);
        ESTOC_UNROLL
        for (int v = 0; v < 4; ++v) piece(i)[v] = plus(piece(i)[v], sent.values[v]);
      }
    }
    return true;
  }

 private:
  u32 block_ = blockIdx.x;
};

}  // namespace estoc::detail
