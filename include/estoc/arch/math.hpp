// Elementary functions of float and double, for every target, each within a few units in the last place. They are the
// target's library functions, but for some of float on NVIDIA GPUs. There the library's have slow paths or use local
// memory, and an epilogue repeats a function for each of a thread's accumulators.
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

template <class Real> ESTOC_HOST_DEVICE Real divide(Real x, Real y) { return x / y; }
template <class Real> ESTOC_HOST_DEVICE Real reciprocal(Real x) { return 1 / x; }
template <class Real> ESTOC_HOST_DEVICE Real rsqrt(Real x) { return 1 / sqrt(x); }

template <class T> ESTOC_HOST_DEVICE bool is_nan(T x) { return x != x; }  // NOLINT(misc-redundant-expression)

template <class Real> ESTOC_HOST_DEVICE bool is_normal(Real x) {
  constexpr Real least = Real(detail::is_same<Real, float> ? 0x1p-126 : 0x1p-1022);
  return abs(x) >= least && abs(x) <= 1 / least;
}

// x * first * second, also where the factors' own product is out of range. Many x can share the choice of order.
template <class Real> ESTOC_HOST_DEVICE Real scaled(Real x, Real first, Real second) {
  const Real both = first * second;
  return x * (is_normal(both) ? 1 : first) * (is_normal(both) ? both : second);
}

// NaN if either is.
template <class T> ESTOC_HOST_DEVICE T minimum(T x, T y) { return x < y || is_nan(x) ? x : y; }
template <class T> ESTOC_HOST_DEVICE T maximum(T x, T y) { return x > y || is_nan(x) ? x : y; }

// To [0, 1], and NaN to 0.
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

// The first two take and give 0 in place of subnormal numbers. All four are within 2 units in the last place.
ESTOC_FROM_PTX(exp2, "ex2.approx.ftz.f32")
ESTOC_FROM_PTX(reciprocal, "rcp.approx.ftz.f32")
ESTOC_FROM_PTX(rough_root, "sqrt.approx.f32")
ESTOC_FROM_PTX(rsqrt, "rsqrt.approx.f32")
ESTOC_FROM_PTX(saturate, "cvt.sat.f32.f32")
ESTOC_FROM_BINARY_PTX(minimum, "min.NaN.f32")
ESTOC_FROM_BINARY_PTX(maximum, "max.NaN.f32")
ESTOC_FROM_BINARY_PTX(rough_quotient, "div.full.f32")

#undef ESTOC_FROM_PTX
#undef ESTOC_FROM_BINARY_PTX

// Within 1 unit in the last place, or 2 at the ends of the range. The correction makes whole quotients exact, which
// matters to a `floor` or a comparison after it.
ESTOC_HOST_DEVICE float divide(float x, float y) {
  const float quotient = rough_quotient(x, y), correction = fmaf(-quotient, y, x) * reciprocal(y);
  return abs(correction) < abs(quotient) ? quotient + correction : quotient;
}

// Corrected likewise, so that the roots of squares are exact.
ESTOC_HOST_DEVICE float sqrt(float x) {
  const float root = rough_root(x), correction = fmaf(-root, root, x) * reciprocal(2 * root);
  return abs(correction) < root ? root + correction : root;
}

// A copy of these for each accumulator would triple a kernel's compile time.
#define ESTOC_CALLED [[maybe_unused]] static __host__ __device__ __noinline__
ESTOC_CALLED float sin(float x) { return detail::sine_or_cosine<false>(x); }
ESTOC_CALLED float cos(float x) { return detail::sine_or_cosine<true>(x); }
ESTOC_CALLED float power(float x, float y) { return powf(x, y); }
#undef ESTOC_CALLED

#endif

}  // namespace estoc::arch::math

#undef ESTOC_FROM_LIBRARY
#undef ESTOC_LIBRARY
