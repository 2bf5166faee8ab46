// What each step of an epilogue computes, on the CPU and on GPUs alike.
#pragma once

#include <estoc/epilogue/operation.hpp>
#include <estoc/epilogue/reductions.hpp>

namespace estoc::detail {

// `Scalar` is float or double, or i64 for `add`, `multiply` and `relu`.
template <Operation operation, class Scalar>
ESTOC_HOST_DEVICE Scalar evaluate(Scalar x, [[maybe_unused]] Scalar y = {}, [[maybe_unused]] Scalar z = {}) {
  namespace math = arch::math;
  using Wrapping [[maybe_unused]] = Conditional<is_same<Scalar, i64>, u64, Scalar>;
  static_assert(operand_count(operation) > 0);
  if constexpr (operation == Operation::negate) return -x;
  if constexpr (operation == Operation::abs) return math::abs(x);
  if constexpr (operation == Operation::floor) return math::floor(x);
  if constexpr (operation == Operation::ceil) return math::ceil(x);
  if constexpr (operation == Operation::round) return math::round(x);
  if constexpr (operation == Operation::sqrt) return math::sqrt(x);
  if constexpr (operation == Operation::rsqrt) return math::rsqrt(x);
  if constexpr (operation == Operation::exp) return math::exp(x);
  if constexpr (operation == Operation::exp2) return math::exp2(x);
  if constexpr (operation == Operation::log) return math::log(x);
  if constexpr (operation == Operation::sin) return math::sin(x);
  if constexpr (operation == Operation::cos) return math::cos(x);
  if constexpr (operation == Operation::erf) return math::erf(x);
  if constexpr (operation == Operation::tanh) return math::tanh(x);
  if constexpr (operation == Operation::sigmoid) return estoc::sigmoid(x);
  if constexpr (operation == Operation::relu) return estoc::relu(x);
  if constexpr (operation == Operation::gelu) return estoc::gelu(x);
  if constexpr (operation == Operation::gelu_tanh) return estoc::gelu_tanh(x);
  if constexpr (operation == Operation::silu) return estoc::silu(x);
  if constexpr (operation == Operation::hardswish) return estoc::hardswish(x);
  if constexpr (operation == Operation::add) return Scalar(Wrapping(x) + Wrapping(y));
  if constexpr (operation == Operation::subtract) return x - y;
  if constexpr (operation == Operation::multiply) return Scalar(Wrapping(x) * Wrapping(y));
  if constexpr (operation == Operation::divide) return math::divide(x, y);
  if constexpr (operation == Operation::power) return math::power(x, y);
  if constexpr (operation == Operation::minimum) return math::minimum(x, y);
  if constexpr (operation == Operation::maximum) return math::maximum(x, y);
  if constexpr (operation == Operation::less) return x < y ? 1 : 0;
  if constexpr (operation == Operation::less_equal) return x <= y ? 1 : 0;
  if constexpr (operation == Operation::equal) return x == y ? 1 : 0;
  if constexpr (operation == Operation::not_equal) return x != y ? 1 : 0;
  if constexpr (operation == Operation::leaky_relu) return estoc::leaky_relu(x, y);
  if constexpr (operation == Operation::where) return x != 0 ? y : z;
  if constexpr (operation == Operation::scale) return math::scaled(x, y, z);
  if constexpr (operation == Operation::logaddexp) return reduced<SinkKind::logsumexp>(x, y);
}

}  // namespace estoc::detail
