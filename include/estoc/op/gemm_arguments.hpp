#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/schedule/tile_order.hpp>

namespace estoc::detail {

// Already exchanged where the kernel computes the transposed product.
struct GemmArguments {
  OperandArgument a, b;
  MatrixArgument d;
  TileOrder order;
};

}  // namespace estoc::detail
