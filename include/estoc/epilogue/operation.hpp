// The steps that the library's epilogues are made of, built in or traced.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc::detail {

// A comparison gives 1 or 0, and `where` takes anything but 0 as true. NaN passes through `minimum`, `maximum` and the
// activations.
enum class Operation {
  // No operands.
  sum,
  second_sum,  // of the right half's column, in a gated product
  zero,
  number,
  source,
  // One.
  negate,
  abs,
  floor,
  ceil,
  round,
  sqrt,
  rsqrt,
  exp,
  log,
  sin,
  cos,
  erf,
  tanh,
  sigmoid,
  relu,
  gelu,
  gelu_tanh,
  silu,
  hardswish,
  // Two.
  add,
  subtract,
  multiply,
  divide,
  power,
  minimum,
  maximum,
  less,
  less_equal,
  equal,
  not_equal,
  leaky_relu,
  // Three.
  where,
  scale,  // x * y * z, also where y * z alone would overflow or underflow
};

inline constexpr int operation_count = int(Operation::scale) + 1;

ESTOC_HOST_DEVICE constexpr int operand_count(Operation operation) {
  return int(operation >= Operation::negate) + int(operation >= Operation::add) + int(operation >= Operation::where);
}

}  // namespace estoc::detail
