// Elementary functions of float and double, for every target, each within a few ulp. Most are the target's library
// functions. On NVIDIA GPUs some float functions are replaced: the library's have slow paths or use local memory, and
// an epilogue inlines a function once for each of a thread's accumulators.
#pragma once

#include <estoc/arch/sine.hpp>

#if defined(__CUDACC__) || defined(__CLANG_HIP_RUNTIME_WRAPPER_INCLUDED__)
#define ESTOC_LIBRARY(name) ::name
#else
#define ESTOC_LIBRARY(name) __builtin_##name
#endif

#define ESTOC_FROM_LIBRARY(name, in_library)                  \
  template <class Real> ESTOC_HOST_DEVICE Real name(Real x) { \
    if constexpr (detail::is_same<Real, float>)               \
      return ESTOC_LIBRARY(in_library##f)(x);                 \
    else                                                      \
      return ESTOC_LIBRARY(in_library)(x);                    \
  }

namespace estoc::arch::math {

ESTOC_FROM_LIBRARY(abs, fabs)
ESTOC_FROM_LIBRARY(floor, floor)
ESTOC_FROM_LIBRARY(ceil, ceil)
ESTOC_FROM_LIBRARY(round, rint)  // halves go to the even neighbour
ESTOC_FROM_LIBRARY(sqrt, sqrt)
ESTOC_FROM_LIBRARY(exp, exp)
ESTOC_FROM_LIBRARY(exp2, exp2)
ESTOC_FROM_LIBRARY(log, log)
ESTOC_FROM_LIBRARY(sin, sin)
ESTOC_FROM_LIBRARY(cos, cos)
ESTOC_FROM_LIBRARY(erf, erf)
ESTOC_FROM_LIBRARY(erfc, erfc)
ESTOC_FROM_LIBRARY(tanh, tanh)

template <class Real> ESTOC_HOST_DEVICE Real power(Real x, Real y) {
  if constexpr (detail::is_same<Real, float>)
    return ESTOC_LIBRARY(powf)(x, y);
  else
    return ESTOC_LIBRARY(pow)(x, y);
}

ESTOC_HOST_DEVICE float fused_multiply_add(float x, float y, float z) { return ESTOC_LIBRARY(fmaf)(x, y, z); }
template <class Real> ESTOC_HOST_DEVICE Real divide(Real x, Real y) { return x / y; }
template <class Real> ESTOC_HOST_DEVICE Real reciprocal(Real x) { return 1 / x; }
template <class Real> ESTOC_HOST_DEVICE Real rsqrt(Real x) { return 1 / sqrt(x); }

template <class T> ESTOC_HOST_DEVICE bool is_nan(T x) { return x != x; }  // NOLINT(misc-redundant-expression)

template <class Real> ESTOC_HOST_DEVICE bool is_normal(Real x) {
  constexpr Real min_normal = Real(detail::is_same<Real, float> ? 0x1p-126 : 0x1p-1022);
  return abs(x) >= min_normal && abs(x) <= 1 / min_normal;
}

// x * first * second, even where first * second would overflow or underflow. The order does not depend on x, so the
// compiler can hoist the choice.
template <class Real> ESTOC_HOST_DEVICE Real scaled(Real x, Real first, Real second) {
  const Real product = first * second;
  return x * (is_normal(product) ? 1 : first) * (is_normal(product) ? product : second);
}

// These two propagate NaN.
template <class T> ESTOC_HOST_DEVICE T minimum(T x, T y) { return x < y || is_nan(x) ? x : y; }
template <class T> ESTOC_HOST_DEVICE T maximum(T x, T y) { return x > y || is_nan(x) ? x : y; }

// Clamps to [0, 1], and gives 0 for NaN.
template <class Real> ESTOC_HOST_DEVICE Real saturate(Real x) { return x > 1 ? 1 : x > 0 ? x : 0; }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

#define ESTOC_FROM_PTX(name, instruction)                \
  ESTOC_HOST_DEVICE float name(float x) {                \
    float result;                                        \
    asm(instruction " %0, %1;" : "=f"(result) : "f"(x)); \
    return result;                                       \
  }
#define ESTOC_FROM_BINARY_PTX(name, instruction)                     \
  ESTOC_HOST_DEVICE float name(float x, float y) {                   \
    float result;                                                    \
    asm(instruction " %0, %1, %2;" : "=f"(result) : "f"(x), "f"(y)); \
    return result;                                                   \
  }

// The first two flush subnormal numbers to zero. The four approximations are within 2 ulp.
ESTOC_FROM_PTX(exp2, "ex2.approx.ftz.f32")
ESTOC_FROM_PTX(reciprocal, "rcp.approx.ftz.f32")
ESTOC_FROM_PTX(sqrt_approx, "sqrt.approx.f32")
ESTOC_FROM_PTX(rsqrt, "rsqrt.approx.f32")
ESTOC_FROM_PTX(saturate, "cvt.sat.f32.f32")
ESTOC_FROM_BINARY_PTX(minimum, "min.NaN.f32")
ESTOC_FROM_BINARY_PTX(maximum, "max.NaN.f32")
ESTOC_FROM_BINARY_PTX(divide_approx, "div.full.f32")

#undef ESTOC_FROM_PTX
#undef ESTOC_FROM_BINARY_PTX

// Within 1 ulp, or 2 at the ends of the range. The Newton step makes integer quotients exact, which matters to a
// `floor` or a comparison after it.
ESTOC_HOST_DEVICE float divide(float x, float y) {
  const float quotient = divide_approx(x, y), correction = fmaf(-quotient, y, x) * reciprocal(y);
  return abs(correction) < abs(quotient) ? quotient + correction : quotient;
}

// Corrected likewise, so that the roots of squares are exact.
ESTOC_HOST_DEVICE float sqrt(float x) {
  const float root = sqrt_approx(x), correction = fmaf(-root, root, x) * reciprocal(2 * root);
  return abs(correction) < root ? root + correction : root;
}

// Inlining these for each accumulator would triple a kernel's compile time.
#define ESTOC_NOINLINE [[maybe_unused]] static __host__ __device__ __noinline__
ESTOC_NOINLINE float sin(float x) { return detail::sine_or_cosine<false>(x); }
ESTOC_NOINLINE float cos(float x) { return detail::sine_or_cosine<true>(x); }
ESTOC_NOINLINE float power(float x, float y) { return powf(x, y); }
#undef ESTOC_NOINLINE

#endif

}  // namespace estoc::arch::math

#undef ESTOC_FROM_LIBRARY
#undef ESTOC_LIBRARY
