#pragma once

#include <estoc/operand/windows.hpp>
#include <estoc/schedule/stream_shares.hpp>
#include <estoc/schedule/tile_order.hpp>

namespace estoc::detail {

// The batches of the product are the groups.
struct ConvArguments {
  WindowArgument a, b;
  MatrixArgument d;
  TileOrder order;
  SplitWorkspace split{};
  StreamShares shares{};
  Divisor residues{}, wave{};  // the units of a tile, and those that run at once
};

}  // namespace estoc::detail
