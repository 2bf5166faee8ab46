// CUTLASS's number types.
#pragma once

#include <cstdint>
#include <estoc_compat/base.hpp>

#include <estoc/core/number.hpp>

// Where a conversion is one instruction.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define ESTOC_COMPAT_CONVERTS_IN_HARDWARE
#endif
#if defined(__CUDACC__)
#include <estoc/tile/arithmetic.hpp>
#endif

namespace cutlass {
namespace detail {

template <class Native> ESTOC_HOST_DEVICE Native narrowed(float value) {
#if defined(ESTOC_COMPAT_CONVERTS_IN_HARDWARE)
  const float pair[] = {value, value};
  return estoc::detail::rounded<Native>(pair).values[0];
#else
  return estoc::convert<Native>(value);
#endif
}

// The native narrow floats leave arithmetic to float. These round after each operation.
template <class Native> struct NarrowFloat : Native {
  NarrowFloat() = default;
  template <class Number>
    requires std::is_convertible_v<Number, float>
  ESTOC_HOST_DEVICE explicit NarrowFloat(Number value) : Native(narrowed<Native>(float(value))) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  ESTOC_HOST_DEVICE NarrowFloat& operator=(Number value) {
    *this = NarrowFloat(value);
    return *this;
  }

  ESTOC_HOST_DEVICE operator float() const {
#if defined(ESTOC_COMPAT_CONVERTS_IN_HARDWARE)
    return estoc::detail::widened<float>(Native(static_cast<const Native&>(*this)));
#else
    return float(static_cast<const Native&>(*this));  // nvcc turns a qualified call of the operator into recursion
#endif
  }
  friend std::istream& operator>>(std::istream& in, NarrowFloat& number) {
    if (float value = 0; in >> value) number = value;
    return in;
  }

  ESTOC_HOST_DEVICE static NarrowFloat bitcast(decltype(Native::bits) bits) {
    return estoc::detail::reinterpret_bits<NarrowFloat>(bits);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE auto raw() const { return this->bits; }

  ESTOC_HOST_DEVICE friend NarrowFloat operator-(NarrowFloat x) { return NarrowFloat(-float(x)); }
  ESTOC_HOST_DEVICE friend NarrowFloat operator+(NarrowFloat x, NarrowFloat y) { return NarrowFloat(float(x) + y); }
  ESTOC_HOST_DEVICE friend NarrowFloat operator-(NarrowFloat x, NarrowFloat y) { return NarrowFloat(float(x) - y); }
  ESTOC_HOST_DEVICE friend NarrowFloat operator*(NarrowFloat x, NarrowFloat y) { return NarrowFloat(float(x) * y); }
  ESTOC_HOST_DEVICE friend NarrowFloat operator/(NarrowFloat x, NarrowFloat y) { return NarrowFloat(float(x) / y); }
  ESTOC_HOST_DEVICE NarrowFloat& operator+=(NarrowFloat other) { return *this = *this + other; }
  ESTOC_HOST_DEVICE NarrowFloat& operator-=(NarrowFloat other) { return *this = *this - other; }
  ESTOC_HOST_DEVICE NarrowFloat& operator*=(NarrowFloat other) { return *this = *this * other; }
  ESTOC_HOST_DEVICE NarrowFloat& operator/=(NarrowFloat other) { return *this = *this / other; }
};

template <class T> struct NativeType {
  using type = T;
};
template <class T> struct NativeType<NarrowFloat<T>> {
  using type = T;
};
template <class T> struct NativeType<const T> {
  using type = const typename NativeType<T>::type;
};

// The type with the same bits that estoc's kernels take.
template <class T> using Native = typename NativeType<T>::type;

template <class T> inline constexpr bool is_narrow_float = false;
template <class T> inline constexpr bool is_narrow_float<NarrowFloat<T>> = true;

// What a function of T is computed in.
template <class T> using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

// The same value, in a type that estoc's writers round from.
template <class T> ESTOC_HOST_DEVICE auto unwrapped(T value) {
  if constexpr (is_narrow_float<T>)
    return float(value);
  else
    return value;
}

// estoc::convert, for these types too.
template <class To, class From> ESTOC_HOST_DEVICE To converted(From value) {
  if constexpr (std::is_same_v<To, From>)
    return value;
  else if constexpr (std::is_same_v<From, estoc::f16> || estoc::detail::is_fp8<From>)
    return converted<To>(estoc::detail::reinterpret_bits<NarrowFloat<From>>(value));
  else
    return estoc::convert<To>(unwrapped(value));
}

// Of the finite values.
template <class T> inline constexpr auto largest = std::numeric_limits<T>::max();
template <class T> inline constexpr auto lowest = std::numeric_limits<T>::lowest();
template <class T> inline constexpr float largest<NarrowFloat<T>> = T::largest;
template <> inline constexpr float largest<NarrowFloat<estoc::f16>> = 65504;
template <> inline constexpr float largest<NarrowFloat<estoc::bf16>> = 0x1.fep127F;
template <> inline constexpr float largest<NarrowFloat<estoc::tf32>> = 0x1.ffcp127F;
template <class T> inline constexpr float lowest<NarrowFloat<T>> = -largest<NarrowFloat<T>>;

template <class T> inline constexpr bool has_dtype = requires { estoc::detail::DTypeOf<Native<T>>::value; };

}  // namespace detail

using half_t = detail::NarrowFloat<estoc::f16>;
using bfloat16_t = detail::NarrowFloat<estoc::bf16>;
using tfloat32_t = detail::NarrowFloat<estoc::tf32>;
using float_e4m3_t = detail::NarrowFloat<estoc::e4m3>;
using float_e5m2_t = detail::NarrowFloat<estoc::e5m2>;
using int4b_t = estoc::s4;
using uint4b_t = estoc::u4;
using uint1b_t = estoc::b1;
template <class T> using complex = estoc::Complex<T>;

template <class T> struct sizeof_bits {
  static constexpr int value = estoc::bits_of<T>;
};
template <> struct sizeof_bits<void> {
  static constexpr int value = 0;
};
template <class T> inline constexpr int sizeof_bits_v = sizeof_bits<T>::value;

}  // namespace cutlass

#define ESTOC_LITERAL(suffix, Type)                                                                  \
  inline cutlass::Type operator""##suffix(long double value) { return cutlass::Type(float(value)); } \
  ESTOC_HOST_DEVICE cutlass::Type operator""##suffix(unsigned long long value) { return cutlass::Type(float(value)); }
ESTOC_LITERAL(_hf, half_t)
ESTOC_LITERAL(_bf16, bfloat16_t)
ESTOC_LITERAL(_tf32, tfloat32_t)
#undef ESTOC_LITERAL
#undef ESTOC_COMPAT_CONVERTS_IN_HARDWARE
