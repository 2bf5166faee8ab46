// Schedules that give each block one unit of work.
#pragma once

#include <estoc/schedule/tile_order.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

class UnitPerBlock {
 public:
  template <class Arguments> ESTOC_DEVICE explicit UnitPerBlock(const Arguments& arguments) : order_(arguments.order) {}

  [[nodiscard]] ESTOC_DEVICE Work take() const { return order_[blockIdx.x]; }
  // Whether these sums go on to the epilogue.
  template <class Sums> ESTOC_DEVICE bool complete(Sums& /*sums*/, Work& /*work*/) const { return true; }

 private:
  const TileOrder& order_;
};

// The slices of a tile add to one set of sums in turn. Blocks draw their units from a counter, so the slice that a
// block waits for has always started, in whatever order the GPU starts blocks.
class SerialSplit {
 public:
  template <class Arguments>
  ESTOC_DEVICE explicit SerialSplit(const Arguments& arguments)
      : order_(arguments.order), workspace_(arguments.serial) {}

  // Uses the start of shared memory for a moment.
  ESTOC_DEVICE Work take() {
    const arch::SharedAddress ticket = arch::shared_address(arch::shared_memory());
    if (threadIdx.x == 0) arch::store_shared(ticket, arch::atomic_add(workspace_.counters, 1));
    arch::sync_block();
    unit_ = arch::load_shared<u32>(ticket);
    arch::sync_block();
    return order_[unit_];
  }

  template <class Sums> ESTOC_DEVICE bool complete(Sums& sums, Work& work) const {
    using Sum = typename Sums::Element;
    const u32 tiles = order_.units_per_matrix.value * order_.problems.value, slice = unit_ / tiles,
              tile = unit_ % tiles;
    u32* const turn = workspace_.counters + 1 + tile;
    Sum* const own =
        static_cast<Sum*>(workspace_.sums) + u64(tile) * blockDim.x * (sizeof(Sums) / sizeof(Sum)) + threadIdx.x;
    const u32 threads = blockDim.x;
    if (slice != 0) {
      if (threadIdx.x == 0)
        while (arch::load_acquire(turn) != slice) arch::spin_pause();
      arch::sync_block();
      u32 index = 0;
      sums.for_each([&](Sum& sum, int, int) { sum = plus(arch::load_coherent(own + threads * index++), sum); });
    }
    work.output = work.problem;
    if (work.k_end == order_.steps) return true;
    u32 index = 0;
    sums.for_each([&](Sum sum, int, int) { own[threads * index++] = sum; });
    arch::fence_device();
    arch::sync_block();
    if (threadIdx.x == 0) arch::store_release(turn, slice + 1);
    return false;
  }

 private:
  const TileOrder& order_;
  const SerialWorkspace& workspace_;
  u32 unit_ = 0;
};

}  // namespace estoc::detail
