// The stream-K tile scheduler, with a fixup whose order of addition is fixed.
#pragma once

#include <estoc/scheduler/scheduler_base.hpp>
#include <estoc/scheduler/stream_k_partition.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// Persistent clusters first take full waves of tiles, and then their partial tiles from the StreamKPartition. Each of a
// tile's `warps` draws a ticket when it has finished its range of K. The last one adds the partial sums that the others
// leave in the workspace, in the order of K. It waits only for warps that are already running, so the blocks need not
// all be resident at once.
template <Tiling tiling, int warps, class Parameters>
class StreamKScheduler : public SchedulerBase<tiling, Parameters> {
 public:
  using SchedulerBase<tiling, Parameters>::SchedulerBase;

  ESTOC_DEVICE bool next(WorkTile& work) {
    const auto& arguments = this->arguments();
    const StreamKPartition& partition = arguments.stream_k;
    WorkUnit unit{};
    if (unit_ < partition.data_parallel_units) {
      unit = arguments.order[unit_];
      unit_ += cluster_position<tiling>(this->arguments()).unit_step();
    } else {
      const int worker = int(cluster_position<tiling>(this->arguments()).first_unit());
      StreamKSquare square = partition.first_square();
      ESTOC_NO_UNROLL
      for (;; square.advance()) {
        if (!square.exists()) return false;
        if (square.has_worker(worker) && square.tile > tile_) break;
      }
      tile_ = square.tile + worker - square.cell;
      cell_ = square.cell;
      if (partition.data_parallel_units + tile_ >= arguments.order.units) return false;
      unit = arguments.order[partition.data_parallel_units + tile_];
      unit.k_begin = partition.first_step(cell_);
      unit.k_end = partition.first_step(cell_ + square.side());
    }
    work = work_of<tiling>(unit, arguments);
    return true;
  }

  template <class Acc, int rows, int columns>
  ESTOC_DEVICE bool fixup(Acc (&acc)[rows][columns], const WorkTile& work) const {
    if (work.steps == this->arguments().order.steps) return true;
    return reduce(acc);
  }

 private:
  // Calls visit(partial_tile, whether it is this block's) for the partial tiles of the current tile, in the order of K.
  template <class Visit> ESTOC_DEVICE void for_each_partial_tile(Visit visit) const {
    ESTOC_NO_UNROLL
    for (StreamKSquare square = this->arguments().stream_k.first_square(); square.tile <= tile_; square.advance())
      if (square.has_tile(tile_)) visit(square.partial_tile + tile_ - square.tile, square.cell == cell_);
  }

  // This warp's slot in the workspace, for the tile or partial tile with this index.
  [[nodiscard]] ESTOC_DEVICE u32 slot(int index) const {
    const ClusterPosition block = cluster_position<tiling>(this->arguments());
    return (index * block.blocks() + block.rank()) * warps + arch::warp_index() % warps;
  }

  template <class Acc, int rows, int columns> ESTOC_DEVICE bool reduce(Acc (&acc)[rows][columns]) const {
    constexpr int width = power_of_two_in(rows * columns, 16 / sizeof(Acc)), vectors = rows * columns / width;
    using Chunk = Vector<Acc, width>;
    const SplitWorkspace& workspace = this->arguments().split;
    const u32 lane = arch::lane_index();
    const auto chunks_of = [&](int partial_tile) {
      return static_cast<Chunk*>(workspace.partial_sums) + u64(slot(partial_tile)) * vectors * arch::warp_size + lane;
    };
    u32 others = 0, before = 0;
    int my_partial_tile = 0;
    for_each_partial_tile([&](int partial_tile, bool is_mine) {
      before = is_mine ? others : before;
      my_partial_tile = is_mine ? partial_tile : my_partial_tile;
      others += is_mine ? 0 : 1;
    });
    // The first two addends commute, so either can stay in its registers with the same result.
    const bool stays = before < 2;
    u32* const tickets = workspace.counters + 2 * slot(tile_);
    u32* const written = tickets + 1;
    const bool last = arch::shuffle(lane == 0 ? arch::atomic_add(tickets, 1) : 0, 0) == others;
    Chunk* const mine = chunks_of(my_partial_tile);
    if (!last || !stays) {
      ESTOC_UNROLL
      for (int i = 0; i < vectors; ++i) {
        Chunk chunk;
        ESTOC_UNROLL
        for (int v = 0; v < width; ++v) chunk.values[v] = acc[(i * width + v) / columns][(i * width + v) % columns];
        arch::store_if(true, mine + i * arch::warp_size, chunk);
      }
    }
    if (!last) {
      arch::sync_warp();
      if (lane == 0) {
        arch::fence_device();
        arch::atomic_add(written, 1);
      }
      return false;
    }
    if (lane == 0)
      while (arch::load_acquire(written) != others) arch::spin_pause();
    arch::sync_warp();
    ESTOC_UNROLL
    for (int i = 0; i < rows * columns; ++i)  // -0 is the identity of addition
      if (!stays) acc[i / columns][i % columns] = -Acc(0);
    for_each_partial_tile([&](int partial_tile, bool is_mine) {
      if (is_mine && stays) return;
      Chunk* const from = chunks_of(partial_tile);
      ESTOC_UNROLL
      for (int i = 0; i < vectors; ++i) {
        const Chunk chunk = arch::load_coherent(from + i * arch::warp_size);
        arch::forget(from + i * arch::warp_size);
        ESTOC_UNROLL
        for (int v = 0; v < width; ++v) {
          Acc& sum = acc[(i * width + v) / columns][(i * width + v) % columns];
          sum = plus(sum, chunk.values[v]);
        }
      }
    });
    ESTOC_UNROLL
    for (int i = 0; i < vectors; ++i) arch::forget(mine + i * arch::warp_size);
    return true;
  }

  u32 unit_ = cluster_position<tiling>(this->arguments()).first_unit();
  int tile_ = -1, cell_ = 0;  // of the current partial tile
};

}  // namespace estoc::detail
