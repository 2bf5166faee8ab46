// CUTLASS's number types.
#pragma once

#include <cstdint>
#include <estoc_compat/base.hpp>

#include <estoc/core/number.hpp>

namespace cutlass {
namespace detail {

// The native narrow floats leave arithmetic to float. These round after each operation.
template <class Native> struct NarrowFloat : Native {
  NarrowFloat() = default;
  template <class Number>
    requires std::is_convertible_v<Number, float>
  ESTOC_HOST_DEVICE explicit NarrowFloat(Number value) : Native(estoc::convert<Native>(float(value))) {}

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

}  // namespace cutlass
