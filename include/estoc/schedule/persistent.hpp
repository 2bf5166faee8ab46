#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/core/config.hpp>
#include <estoc/schedule/tile_order.hpp>

namespace estoc::detail {

// Deals units to the clusters of the grid in turn. Every role of a block walks its own copy.
template <ClusterShape cluster> class PersistentSchedule {
 public:
  ESTOC_DEVICE explicit PersistentSchedule(const TileOrder& order) : order_(order), unit_(blockIdx.x / blocks) {}

  ESTOC_DEVICE static u32 row_in_cluster() { return blockIdx.x % cluster.m; }
  ESTOC_DEVICE static u32 column_in_cluster() { return blockIdx.x / cluster.m % cluster.n; }

  ESTOC_DEVICE bool next(Work& work) {
    if (unit_ >= order_.units) return false;
    work = order_[unit_];
    work.row = work.row * cluster.m + row_in_cluster();
    work.column = work.column * cluster.n + column_in_cluster();
    unit_ += gridDim.x / blocks;
    return true;
  }

 private:
  static constexpr u32 blocks = cluster.m * cluster.n;

  const TileOrder& order_;
  u32 unit_;
};

}  // namespace estoc::detail
