#pragma once

#include <estoc/scheduler/scheduler_base.hpp>
#include <estoc/scheduler/stream_k_partition.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// Persistent clusters take whole waves of tiles, and then their StreamKPartition. Each of a tile's `warps` draws a
// ticket when it has summed its piece. The last adds the sums that the others leave in the workspace, in the order of
// K. It waits only for warps that are running, so the blocks need not all fit on the GPU at once.
template <Tiling tiling, int warps, class Parameters>
class StreamKScheduler : public SchedulerBase<tiling, Parameters> {
 public:
  using SchedulerBase<tiling, Parameters>::SchedulerBase;

  ESTOC_DEVICE bool next(WorkTile& work) {
    const auto& arguments = this->arguments();
    const StreamKPartition& shares = arguments.stream_k;
    WorkUnit unit{};
    if (unit_ < shares.whole_units) {
      unit = arguments.order[unit_];
      unit_ += cluster_position<tiling>(this->arguments()).unit_step();
    } else {
      const int worker = int(cluster_position<tiling>(this->arguments()).first_unit());
      StreamKSquare square = shares.first_square();
      ESTOC_NO_UNROLL
      for (;; square.advance()) {
        if (!square.exists()) return false;
        if (square.has_worker(worker) && square.tile > tile_) break;
      }
      tile_ = square.tile + worker - square.cell;
      cell_ = square.cell;
      if (shares.whole_units + tile_ >= arguments.order.units) return false;
      unit = arguments.order[shares.whole_units + tile_];
      unit.k_begin = shares.first_step(cell_);
      unit.k_end = shares.first_step(cell_ + square.side());
    }
    work = work_of<tiling>(unit, arguments);
    return true;
  }

  template <class Sum, int rows, int columns>
  ESTOC_DEVICE bool fixup(Sum (&sums)[rows][columns], const WorkTile& work) const {
    if (work.steps == this->arguments().order.steps) return true;
    return exchange(sums);
  }

 private:
  // Calls visit(piece, whether it is this block's) for the pieces of the tile, in the order of K.
  template <class Visit> ESTOC_DEVICE void for_each_piece(Visit visit) const {
    ESTOC_NO_UNROLL
    for (StreamKSquare square = this->arguments().stream_k.first_square(); square.tile <= tile_; square.advance())
      if (square.has_tile(tile_)) visit(square.piece + tile_ - square.tile, square.cell == cell_);
  }

  // This warp's place among all those of pieces or tiles.
  [[nodiscard]] ESTOC_DEVICE u32 place(int index) const {
    const ClusterPosition block = cluster_position<tiling>(this->arguments());
    return (index * block.blocks() + block.rank()) * warps + arch::warp_index() % warps;
  }

  template <class Sum, int rows, int columns> ESTOC_DEVICE bool exchange(Sum (&sums)[rows][columns]) const {
    constexpr int width = power_of_two_in(rows * columns, 16 / sizeof(Sum)), runs = rows * columns / width;
    using Run = Vector<Sum, width>;
    const SplitWorkspace& workspace = this->arguments().split;
    const u32 lane = arch::lane_index();
    const auto runs_of = [&](int piece) {
      return static_cast<Run*>(workspace.sums) + u64(place(piece)) * runs * arch::warp_size + lane;
    };
    u32 others = 0, before = 0;
    int own_piece = 0;
    for_each_piece([&](int piece, bool is_own) {
      before = is_own ? others : before;
      own_piece = is_own ? piece : own_piece;
      others += is_own ? 0 : 1;
    });
    // The first two addends commute, so either can stay in its registers.
    const bool stays = before < 2;
    u32* const tickets = workspace.counters + 2 * place(tile_);
    u32* const written = tickets + 1;
    const bool last = arch::shuffle(lane == 0 ? arch::atomic_add(tickets, 1) : 0, 0) == others;
    Run* const own = runs_of(own_piece);
    if (!last || !stays) {
      ESTOC_UNROLL
      for (int i = 0; i < runs; ++i) {
        Run run;
        ESTOC_UNROLL
        for (int v = 0; v < width; ++v) run.values[v] = sums[(i * width + v) / columns][(i * width + v) % columns];
        arch::store_if(true, own + i * arch::warp_size, run);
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
    for (int i = 0; i < rows * columns; ++i)  // only a negative zero leaves every addend as it is
      if (!stays) sums[i / columns][i % columns] = -Sum(0);
    for_each_piece([&](int piece, bool is_own) {
      if (is_own && stays) return;
      Run* const from = runs_of(piece);
      ESTOC_UNROLL
      for (int i = 0; i < runs; ++i) {
        const Run run = arch::load_coherent(from + i * arch::warp_size);
        arch::forget(from + i * arch::warp_size);
        ESTOC_UNROLL
        for (int v = 0; v < width; ++v) {
          Sum& sum = sums[(i * width + v) / columns][(i * width + v) % columns];
          sum = plus(sum, run.values[v]);
        }
      }
    });
    ESTOC_UNROLL
    for (int i = 0; i < runs; ++i) arch::forget(own + i * arch::warp_size);
    return true;
  }

  u32 unit_ = cluster_position<tiling>(this->arguments()).first_unit();
  int tile_ = -1, cell_ = 0;  // of the latest piece
};

}  // namespace estoc::detail
