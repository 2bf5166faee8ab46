// Hopper's loader for a gathered operand. TMA cannot gather, so all the producer's threads copy it with cp.async.
#pragma once

#include <estoc/operand/gather_map.hpp>
#include <estoc/operand/tma_matrix.hpp>

namespace estoc::detail {

// The `threads` from the block's `first_thread` on use it. It is not multicast.
template <class Tile_, Axis gathered, bool is_b, int first_thread, int threads> class GatherLoader {
 public:
  using Tile = Tile_;
  static constexpr bool is_copied_by_threads = true;

  ESTOC_DEVICE GatherLoader(const OperandArgument& matrix, Multicast /*multicast*/) : copies_(matrix) {}

  // The indices can be read only once the previous kernel has ended.
  ESTOC_DEVICE static void prefetch_descriptor(const OperandArgument& /*matrix*/) {}
  ESTOC_DEVICE static void prefetch_l2(const OperandArgument& /*matrix*/, const WorkTile& /*work*/, int /*first_row*/,
                                       PrefetchShare /*share*/) {}

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) { copies_.seek(work, first_row); }
  ESTOC_DEVICE void advance() { copies_.advance(); }

  // Each thread arrives on the barrier when its copies have landed, so no bytes are counted.
  [[nodiscard]] ESTOC_DEVICE u32 bytes() const { return 0; }

  ESTOC_DEVICE void load(Tile tile, arch::SharedAddress barrier) const {
    copies_.load(tile, 0, 1);
    arch::cp_async_arrive(barrier);
  }

 private:
  CpAsyncLoader<Tile, Tile::major, 16 / sizeof(typename Tile::Element), threads, GatherMap<gathered, is_b>,
                first_thread>
      copies_;
};

}  // namespace estoc::detail
