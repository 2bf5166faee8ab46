// A warp's subtile buffers, which it uses in turn.
#pragma once

#include <estoc/epilogue/subtile_buffer.hpp>

namespace estoc::detail {

template <SubtileShape shape> class SubtileRing {
 public:
  static constexpr int bytes_per_warp = shape.buffers * shape.bytes();

  ESTOC_DEVICE explicit SubtileRing(arch::SharedAddress buffers)
      : buffers_(buffers - SubtileBuffer<shape>::warp() * bytes_per_warp) {}

  // The next buffer, once it is free. Each of the epilogue's stores has a shape of its own.
  template <SubtileShape each> ESTOC_DEVICE SubtileBuffer<each> acquire() {
    const SubtileBuffer<each> subtile = next<each>();
    buffer_ = (buffer_ + 1) % shape.buffers;
    if constexpr (may_use_tma) arch::tma_store_wait_read<shape.buffers - 1>();
    // With two buffers, the barrier of the subtile before has shown that this one is free.
    if constexpr (shape.warps == 1 || shape.buffers == 1) subtile.sync();
    // The wait counts commit groups, so a store by threads needs one too.
    if constexpr (may_use_tma && !each.uses_tma())
      if (arch::elect_one()) arch::tma_store_commit();
    return subtile;
  }

  template <SubtileShape each> [[nodiscard]] ESTOC_DEVICE SubtileBuffer<each> next() const {
    return SubtileBuffer<each>(buffers_ + buffer_ * shape.warps * shape.bytes());
  }

  // Waits until every buffer is free.
  ESTOC_DEVICE static void acquire_all() {
    drain();
    SubtileBuffer<shape>::sync();
  }
  [[nodiscard]] ESTOC_DEVICE SubtileBuffer<shape> operator[](int buffer) const {
    return SubtileBuffer<shape>(buffers_ + buffer * shape.bytes());
  }

  // Before the block exits, since TMA may still be reading its shared memory.
  ESTOC_DEVICE static void drain() {
    if constexpr (may_use_tma) arch::tma_store_wait_read<0>();
  }

 private:
  static constexpr bool may_use_tma = shape.uses_tma() || (shape.sinks.widest != 0 && !shape.scatter.exists());

  arch::SharedAddress buffers_;
  u32 buffer_ = 0;
};

}  // namespace estoc::detail
