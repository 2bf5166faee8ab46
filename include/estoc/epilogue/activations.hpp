// PyTorch's activations of a float or a double, for functors and for the host. They propagate NaN, and for float on an
// NVIDIA GPU none has a branch. Each is within a few ulp of its result; as in PyTorch, the two GELUs are within a few
// ulp of their argument.
#pragma once

#include <estoc/arch/math.hpp>

namespace estoc {
namespace detail {

inline constexpr double log2_of_e = 1.4426950408889634;

// factor * sigmoid(x). Scaling by a quarter keeps the reciprocal a normal number, since rcp.approx.ftz flushes
// subnormal results.
template <class Real> ESTOC_HOST_DEVICE Real times_sigmoid(Real factor, Real x) {
  constexpr Real quarter = 0.25;
  return factor * quarter * arch::math::reciprocal(arch::math::exp(-x) * quarter + quarter);
}

// The normal distribution's mass above t, for t >= 0: a minimax fit of its logarithm, which costs half of what erf
// does. The fit is within 1e-8.
ESTOC_HOST_DEVICE float normal_tail(float t) {
  const float high = ((-2.83490976e-6F * t + 3.93776572e-5F) * t - 1.86180085e-4F) * t - 1.36936724e-4F;
  const float middle = (high * t + 7.06342049e-3F) * t - 5.24961799e-2F;
  return arch::math::exp2(((middle * t - 0.45920819F) * t - 1.15110517F) * t - 1);
}

}  // namespace detail

// This one also takes integers.
template <class T> ESTOC_HOST_DEVICE T relu(T x) { return arch::math::maximum(x, T(0)); }

template <class Real> ESTOC_HOST_DEVICE Real leaky_relu(Real x, decltype(+x) slope = 0.01) {
  return x > 0 ? x : x * slope;
}

template <class Real> ESTOC_HOST_DEVICE Real sigmoid(Real x) { return detail::times_sigmoid(Real(1), x); }

template <class Real> ESTOC_HOST_DEVICE Real silu(Real x) { return detail::times_sigmoid(x, x); }

template <class Real> ESTOC_HOST_DEVICE Real gelu(Real x) {
  if constexpr (detail::is_same<Real, float>) {
    const float tail = detail::normal_tail(arch::math::abs(x));
    return x * (x > 0 ? 1 - tail : tail);
  } else {
    return x * (arch::math::erfc(x * -0.7071067811865476) / 2);
  }
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
template <class Real> ESTOC_HOST_DEVICE Real gelu_tanh(Real x) {
  constexpr double linear = -2 * 0.7978845608028654 * detail::log2_of_e;
  return x * arch::math::reciprocal(1 + arch::math::exp2(x * (x * x * Real(0.044715 * linear) + Real(linear))));
}

template <class Real> ESTOC_HOST_DEVICE Real hardswish(Real x) {
  return x * arch::math::saturate((x + 3) * Real(1.0 / 6));
}

}  // namespace estoc
