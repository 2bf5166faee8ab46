#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/schedule/tile_order.hpp>

namespace estoc::detail {

// Already exchanged where the kernel computes the transposed product.
struct GemmArguments {
  OperandArgument a, b;
  MatrixArgument d;
  TileOrder order;
  SerialWorkspace serial{};
  int sharers_log2 = 0;  // GEMV: of the threads that share a sum
};

}  // namespace estoc::detail
