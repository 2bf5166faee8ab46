// PyTorch's activations of a float or a double, for functors and for the host. NaN gives NaN. For float on an NVIDIA
// GPU none has a branch, and those built on `sigmoid` have a relative error of about 1e-6, which grows with the
// exponent where the result vanishes.
#pragma once

#include <estoc/arch/math.hpp>

namespace estoc {
namespace detail {

inline constexpr double log2_of_e = 1.4426950408889634;

// The sigmoid of -exponent * ln(2), so that callers fold the factor into their own.
template <class Real> ESTOC_HOST_DEVICE Real falling_sigmoid(Real exponent) {
  return arch::math::reciprocal(1 + arch::math::exp2(exponent));
}

// The normal distribution's mass above t, for t in [0, 16], within 2e-7: a minimax fit of its logarithm, which costs
// half of what erf does.
ESTOC_HOST_DEVICE float normal_tail(float t) {
  const float high = ((1.77552083e-5F * t - 6.47757901e-4F) * t + 7.72404345e-3F) * t - 5.29267378e-2F;
  return arch::math::exp2(((high * t - 0.459082723F) * t - 1.15111685F) * t - 1);
}

}  // namespace detail

// Also of an integer.
template <class T> ESTOC_HOST_DEVICE T relu(T x) { return arch::math::maximum(x, T(0)); }

template <class Real> ESTOC_HOST_DEVICE Real leaky_relu(Real x, decltype(+x) slope = 0.01) {
  return x > 0 ? x : x * slope;
}

template <class Real> ESTOC_HOST_DEVICE Real sigmoid(Real x) {
  return detail::falling_sigmoid(x * Real(-detail::log2_of_e));
}

template <class Real> ESTOC_HOST_DEVICE Real silu(Real x) { return x * sigmoid(x); }

// For float, within 3e-7 * |x|.
template <class Real> ESTOC_HOST_DEVICE Real gelu(Real x) {
  if constexpr (detail::is_same<Real, float>) {
    const float t = arch::math::minimum(arch::math::abs(x), 16.0F);
    return relu(x) - t * detail::normal_tail(t);
  } else {
    return x * (arch::math::erfc(x * -0.7071067811865476) / 2);
  }
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
template <class Real> ESTOC_HOST_DEVICE Real gelu_tanh(Real x) {
  constexpr double linear = -2 * 0.7978845608028654 * detail::log2_of_e;
  return x * detail::falling_sigmoid(x * (x * x * Real(0.044715 * linear) + Real(linear)));
}

template <class Real> ESTOC_HOST_DEVICE Real hardswish(Real x) {
  return x * arch::math::saturate((x + 3) * Real(1.0 / 6));
}

}  // namespace estoc
