// The steps that the library's epilogues are made of, built in or traced.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc::detail {

// A comparison gives 1 or 0, and `where` takes anything but 0 as true. NaN passes through `minimum`, `maximum` and the
// activations.
enum class Operation {
  sum,
  second_sum,  // the other accumulator, where a result takes two columns
  zero,
  number,
  source,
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
  where,
  scale,  // x * y * z, also where y * z alone would overflow or underflow
  logaddexp,
  exp2,
  row,  // these two become sources
  column,
};

// How many earlier steps an operation reads, or -1 if the value is no enumerator.
ESTOC_HOST_DEVICE constexpr int operand_count(Operation operation) {
  switch (operation) {
    case Operation::sum:
    case Operation::second_sum:
    case Operation::zero:
    case Operation::number:
    case Operation::source:
    case Operation::row:
    case Operation::column: return 0;
    case Operation::negate:
    case Operation::abs:
    case Operation::floor:
    case Operation::ceil:
    case Operation::round:
    case Operation::sqrt:
    case Operation::rsqrt:
    case Operation::exp:
    case Operation::exp2:
    case Operation::log:
    case Operation::sin:
    case Operation::cos:
    case Operation::erf:
    case Operation::tanh:
    case Operation::sigmoid:
    case Operation::relu:
    case Operation::gelu:
    case Operation::gelu_tanh:
    case Operation::silu:
    case Operation::hardswish: return 1;
    case Operation::add:
    case Operation::subtract:
    case Operation::multiply:
    case Operation::divide:
    case Operation::power:
    case Operation::minimum:
    case Operation::maximum:
    case Operation::less:
    case Operation::less_equal:
    case Operation::equal:
    case Operation::not_equal:
    case Operation::leaky_relu:
    case Operation::logaddexp: return 2;
    case Operation::where:
    case Operation::scale: return 3;
  }
  return -1;
}

}  // namespace estoc::detail
