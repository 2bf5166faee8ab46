// A Pipeline whose stages each hold one tile, which TMA loads.
#pragma once

#include <estoc/tile/pipeline.hpp>
#include <estoc/tile/tma_tile.hpp>

namespace estoc {

// Every thread keeps its own copy, which is its position in the ring.
template <class Tile, int stages> class TileRing {
  static constexpr u32 alignment = 1024, stage_bytes = round_up<u32>(Tile::bytes, alignment);

 public:
  static constexpr u32 shared_bytes = round_up(stages * stage_bytes + Pipeline<stages>::shared_bytes, alignment);

  // `start` is a multiple of 1024, and so is end().
  ESTOC_DEVICE explicit TileRing(arch::SharedAddress start) : start_(start), pipeline_(start + stages * stage_bytes) {}
  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress end() const { return start_ + shared_bytes; }

  // For one whole warp, before a block barrier.
  ESTOC_DEVICE void init(u32 consumer_warps) const { pipeline_.init(consumer_warps); }

  // Producer, one thread: waits until the next stage is free, and starts loading it.
  template <Layout layout> ESTOC_DEVICE void load(const TmaSource<Tile, layout>& from, Coordinate corner) {
    from.load(current(), corner, pipeline_.acquire(Tile::bytes));
    pipeline_.advance();
  }

  // Consumer: waits for the next tile.
  [[nodiscard]] ESTOC_DEVICE Tile wait() {
    const Tile tile = current();
    pipeline_.wait();
    pipeline_.advance();
    return tile;
  }

  // Consumer, a whole warp, once it has finished with a tile that `wait` gave.
  ESTOC_DEVICE void release(const Tile& tile) const { pipeline_.release((tile.base - start_) / stage_bytes); }

 private:
  [[nodiscard]] ESTOC_DEVICE Tile current() const { return {start_ + pipeline_.stage() * stage_bytes}; }

  arch::SharedAddress start_;
  Pipeline<stages> pipeline_;
};

}  // namespace estoc
