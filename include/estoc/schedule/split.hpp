// Schedules that add up the slices of a split K within the kernel, in their order. Each block takes one unit.
#pragma once

#include <estoc/schedule/work.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// The slices of a tile add to one set of sums in turn. Blocks draw their units from a counter, so the slice that a
// block waits for has always started, in whatever order the GPU starts blocks. The other counters hold the slices that
// each tile has added.
template <Tiling tiling, class Problem> class SerialSplit : public BasicSchedule<Problem> {
 public:
  using BasicSchedule<Problem>::BasicSchedule;

  // For the whole block. Uses the start of shared memory for a moment.
  ESTOC_DEVICE bool next(Work& work) {
    const auto& arguments = this->arguments();
    const arch::SharedAddress ticket = arch::shared_address(arch::shared_memory());
    if (threadIdx.x == 0) arch::store_shared(ticket, arch::atomic_add(arguments.split.counters, 1));
    arch::sync_block();
    unit_ = arch::load_shared<u32>(ticket);
    arch::sync_block();
    work = work_of<tiling>(arguments.order[unit_], arguments);
    work.output = work.problem;
    return true;
  }

  template <class Sums> ESTOC_DEVICE bool complete(Sums& sums, const Work& /*work*/) const {
    using Sum = typename Sums::Element;
    const auto& arguments = this->arguments();
    const u32 tiles = arguments.order.tiles(), slice = unit_ / tiles, tile = unit_ % tiles, threads = blockDim.x;
    u32* const turn = arguments.split.counters + 1 + tile;
    Sum* const own =
        static_cast<Sum*>(arguments.split.sums) + u64(tile) * threads * (sizeof(Sums) / sizeof(Sum)) + threadIdx.x;
    if (slice != 0) {
      if (threadIdx.x == 0)
        while (arch::load_acquire(turn) != slice) arch::spin_pause();
      arch::sync_block();
      u32 index = 0;
      sums.for_each([&](Sum& sum, int, int) { sum = plus(arch::load_coherent(own + threads * index++), sum); });
    }
    if (slice + 1 == arguments.order.slices.value) return true;
    u32 index = 0;
    sums.for_each([&](Sum sum, int, int) { own[threads * index++] = sum; });
    arch::fence_device();
    arch::sync_block();
    if (threadIdx.x == 0) arch::store_release(turn, slice + 1);
    return false;
  }

 private:
  u32 unit_ = 0;
};

// The slices are the blocks of a cluster. The `threads` consumers of the others send their sums to the first block's
// inbox, at `inbox_offset` in shared memory, whose barrier at `barrier_offset` takes one arrival.
template <Tiling tiling, int threads, int inbox_offset, int barrier_offset, class Problem>
class ClusterSplit : public BasicSchedule<Problem> {
 public:
  using BasicSchedule<Problem>::BasicSchedule;

  ESTOC_DEVICE bool next(Work& work) {
    if (taken_) return false;
    taken_ = true;
    const TileOrder& order = this->arguments().order;
    const auto [tile, slice] = order.slices.divide(blockIdx.x);
    work = work_of<tiling>(order[slice * order.tiles() + tile], this->arguments());
    work.output = work.problem;
    return true;
  }

  template <class Sum, int slabs, int count>
  ESTOC_DEVICE bool complete(Sum (&sums)[slabs][count], const Work& /*work*/) const {
    constexpr u32 pieces = slabs * count / 4, slice_bytes = 16 * pieces * threads;
    const Divisor slices = this->arguments().order.slices;
    const u32 slice = slices.divide(blockIdx.x).remainder;
    const arch::SharedAddress shared = arch::shared_address(arch::shared_memory());
    const arch::SharedAddress barrier = shared + barrier_offset, own = shared + inbox_offset + 16 * threadIdx.x;
    const auto piece = [&](u32 i) { return &sums[4 * i / count][4 * i % count]; };
    if (slice != 0) {
      const arch::SharedAddress to = arch::in_block(own + (slice - 1) * slice_bytes, 0),
                                full = arch::in_block(barrier, 0);
      ESTOC_UNROLL
      for (u32 i = 0; i < pieces; ++i) {
        const Sum* const from = piece(i);
        const float bits[] = {reinterpret_bits<float>(from[0]), reinterpret_bits<float>(from[1]),
                              reinterpret_bits<float>(from[2]), reinterpret_bits<float>(from[3])};
        arch::store_remote_async(to + 16 * threads * i, bits, full);
      }
      return false;
    }
    if (threadIdx.x == 0) arch::mbarrier_arrive_expect(barrier, (slices.value - 1) * slice_bytes);
    arch::mbarrier_wait(barrier, 0);
    for (u32 other = 0; other + 1 < slices.value; ++other) {
      ESTOC_UNROLL
      for (u32 i = 0; i < pieces; ++i) {
        const auto sent = arch::load_shared<Vector<Sum, 4>>(own + other * slice_bytes + 16 * threads * i);
        ESTOC_UNROLL
        for (int v = 0; v < 4; ++v) piece(i)[v] = plus(piece(i)[v], sent.values[v]);
      }
    }
    return true;
  }

 private:
  bool taken_ = false;
};

}  // namespace estoc::detail
