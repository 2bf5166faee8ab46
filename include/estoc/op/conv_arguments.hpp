#pragma once

#include <estoc/operand/windows.hpp>
#include <estoc/scheduler/stream_k_partition.hpp>
#include <estoc/scheduler/tile_order.hpp>

namespace estoc::detail {

// The batches of the product are the groups.
struct ConvArguments {
  WindowArgument a, b;
  MatrixArgument d;
  TileOrder order;
  SplitWorkspace split{};
  StreamKPartition stream_k{};
  Divisor stride_phases{}, wave{};  // the units of a tile, and those that run at once
};

}  // namespace estoc::detail
