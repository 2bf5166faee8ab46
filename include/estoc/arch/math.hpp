// Elementary functions of float and double, for every target. They are the target's library functions, except for
// float on NVIDIA GPUs: there each is a few instructions with no branch, no call and no local memory, since an epilogue
// repeats it for each of a thread's sums.
#pragma once

#include <estoc/core/base.hpp>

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
ESTOC_FROM_PTX(sqrt, "sqrt.approx.f32")
ESTOC_FROM_PTX(rsqrt, "rsqrt.approx.f32")
ESTOC_FROM_PTX(saturate, "cvt.sat.f32.f32")
ESTOC_FROM_BINARY_PTX(minimum, "min.NaN.f32")
ESTOC_FROM_BINARY_PTX(maximum, "max.NaN.f32")
ESTOC_FROM_BINARY_PTX(rough_quotient, "div.full.f32")
ESTOC_FROM_PTX(exp2_with_subnormals, "ex2.approx.f32")

#undef ESTOC_FROM_PTX
#undef ESTOC_FROM_BINARY_PTX

// Within 1 unit in the last place, or 2 at the ends of the range. The correction makes whole quotients exact, which
// matters to a `floor` or a comparison after it.
ESTOC_HOST_DEVICE float divide(float x, float y) {
  const float quotient = rough_quotient(x, y), correction = fmaf(-quotient, y, x) * reciprocal(y);
  return abs(correction) < abs(quotient) ? quotient + correction : quotient;
}

// Into [-pi, pi], less whole turns.
ESTOC_HOST_DEVICE float principal_angle(float x) {
  const float turns = round(x * 0.159154937F);
  return fmaf(turns, 1.74845553e-7F, fmaf(turns, -6.28318548F, x));
}

// An absolute error under 1e-6 for |x| up to 1e6. Next to 0 the instruction has no correct digits, so a series is used.
ESTOC_HOST_DEVICE float sin(float x) {
  const float far = __sinf(principal_angle(x)), near = x * fmaf(x * x, -1.0F / 6, 1);
  return abs(x) < 0.0625F ? near : far;
}
ESTOC_HOST_DEVICE float cos(float x) { return __cosf(principal_angle(x)); }

// A relative error of about 1e-6.
ESTOC_HOST_DEVICE float tanh(float x) {
  const float square = x * x;
  const float near = x * fmaf(fmaf(fmaf(square, -17.0F / 315, 2.0F / 15), square, -1.0F / 3), square, 1);
  const float far = fmaf(reciprocal(exp2(x * 2.88539004F) + 1), -2, 1);
  return abs(x) < 0.25F ? near : far;
}

// A relative error of about 2e-7 * (1 + |y| + |y * log2(x)|), with the special cases of the library's pow.
ESTOC_HOST_DEVICE float power(float x, float y) {
  const float magnitude = exp2_with_subnormals(y * __log2f(abs(x)));
  const float regular = ((y == 0) | (x == 1) | ((x == -1) & !is_nan(y))) ? 1 : magnitude;
  const bool whole = round(y) == y, odd = whole & (round(y / 2) != y / 2);
  const bool complex = !whole & (x < 0) & (x >= -0x1.fffffep127F);
  return complex ? __int_as_float(0x7fffffff) : copysignf(regular, odd ? x : 1);
}

#endif

}  // namespace estoc::arch::math

#undef ESTOC_FROM_LIBRARY
#undef ESTOC_LIBRARY
