// All element types, their names at run time, and the conversion that results go through.
#pragma once

#include <estoc/core/complex.hpp>
#include <estoc/core/floats.hpp>
#include <estoc/core/packed.hpp>

namespace estoc {

enum class DType { f16, bf16, f32, f64, tf32, e4m3, e5m2, s8, u8, s32, s4, u4, b1, e8m0, s64, c64, c128 };

// These have no default, so that the compiler asks about a new type.
ESTOC_HOST_DEVICE constexpr const char* name_of(DType type) {
  switch (type) {
    case DType::f16: return "f16";
    case DType::bf16: return "bf16";
    case DType::f32: return "f32";
    case DType::f64: return "f64";
    case DType::tf32: return "tf32";
    case DType::e4m3: return "e4m3";
    case DType::e5m2: return "e5m2";
    case DType::s8: return "s8";
    case DType::u8: return "u8";
    case DType::s32: return "s32";
    case DType::s4: return "s4";
    case DType::u4: return "u4";
    case DType::b1: return "b1";
    case DType::e8m0: return "e8m0";
    case DType::s64: return "s64";
    case DType::c64: return "c64";
    case DType::c128: return "c128";
  }
  return "no type";
}

ESTOC_HOST_DEVICE constexpr int bits_in(DType type) {
  switch (type) {
    case DType::b1: return 1;
    case DType::s4:
    case DType::u4: return 4;
    case DType::e4m3:
    case DType::e5m2:
    case DType::e8m0:
    case DType::s8:
    case DType::u8: return 8;
    case DType::f16:
    case DType::bf16: return 16;
    case DType::f32:
    case DType::tf32:
    case DType::s32: return 32;
    case DType::f64:
    case DType::s64:
    case DType::c64: return 64;
    case DType::c128: return 128;
  }
  return 8;
}

ESTOC_HOST_DEVICE constexpr bool is_integer(DType type) {
  switch (type) {
    case DType::b1:
    case DType::s4:
    case DType::u4:
    case DType::s8:
    case DType::u8:
    case DType::s32:
    case DType::s64: return true;
    case DType::e4m3:
    case DType::e5m2:
    case DType::e8m0:
    case DType::f16:
    case DType::bf16:
    case DType::f32:
    case DType::tf32:
    case DType::f64:
    case DType::c64:
    case DType::c128: break;
  }
  return false;
}

ESTOC_HOST_DEVICE constexpr bool is_complex(DType type) { return type == DType::c64 || type == DType::c128; }
// Of the real and the imaginary part. Any other type is its own.
ESTOC_HOST_DEVICE constexpr DType part_type(DType type) {
  return type == DType::c64 ? DType::f32 : type == DType::c128 ? DType::f64 : type;
}

// In bytes, rounded up.
ESTOC_HOST_DEVICE constexpr int size_of(DType type) { return ceil_div(bits_in(type), 8); }

// The accumulator type for inputs of a type.
ESTOC_HOST_DEVICE constexpr DType sum_type(DType input) {
  return is_integer(input) ? DType::s32 : input == DType::f64 ? DType::f64 : DType::f32;
}

namespace detail {

// A mixed pair of inputs is f16 or bf16 beside a narrower type, which is decoded into the wider one.
ESTOC_HOST_DEVICE constexpr bool is_mixed_pair(DType a, DType b) {
  return bits_in(a) != bits_in(b) && greater(bits_in(a), bits_in(b)) == 16;
}
ESTOC_HOST_DEVICE constexpr DType wider_of(DType a, DType b) { return bits_in(b) > bits_in(a) ? b : a; }

template <DType> struct NamedType;
template <class> struct DTypeOf;
template <class T> struct DTypeOf<const T> : DTypeOf<T> {};

#define ESTOC_NAME_TYPE(name, T)                \
  template <> struct NamedType<DType::name> {   \
    using type = T;                             \
  };                                            \
  template <> struct DTypeOf<T> {               \
    static constexpr DType value = DType::name; \
  };
ESTOC_NAME_TYPE(f16, f16)
ESTOC_NAME_TYPE(bf16, bf16)
ESTOC_NAME_TYPE(f32, float)
ESTOC_NAME_TYPE(f64, double)
ESTOC_NAME_TYPE(tf32, tf32)
ESTOC_NAME_TYPE(e4m3, e4m3)
ESTOC_NAME_TYPE(e5m2, e5m2)
ESTOC_NAME_TYPE(s8, s8)
ESTOC_NAME_TYPE(u8, u8)
ESTOC_NAME_TYPE(s32, int)
ESTOC_NAME_TYPE(s4, s4)
ESTOC_NAME_TYPE(u4, u4)
ESTOC_NAME_TYPE(b1, b1)
ESTOC_NAME_TYPE(e8m0, e8m0)
ESTOC_NAME_TYPE(s64, i64)
#undef ESTOC_NAME_TYPE

template <class T> struct DefaultSum {
  using type = typename NamedType<sum_type(DTypeOf<T>::value)>::type;
};
template <class T> struct DefaultSum<Complex<T>> {
  using type = Complex<typename DefaultSum<T>::type>;
};

template <class T>
inline constexpr bool is_plain_integer = is_same<T, int> || is_same<T, i64> || is_same<T, s8> || is_same<T, u8>;

template <class T> inline constexpr bool is_fp8 = is_same<T, e4m3> || is_same<T, e5m2>;

// NaN passes through.
template <class T> ESTOC_HOST_DEVICE constexpr T clamped(T value, T low, T high) {
  return value < low ? low : value > high ? high : value;
}

// To nearest even, saturating, and NaN to 0.
template <class Real> ESTOC_HOST_DEVICE int nearest_int(Real value) {
  constexpr Real limit = 0x1p31, integers_from = sizeof(Real) == 4 ? 0x1p23 : 0x1p52;
  if (!(value > -limit && value < limit - Real(0.5))) return value > 0 ? 0x7fffffff : value < 0 ? -0x7fffffff - 1 : 0;
  const Real anchor =
      value < 0 ? -integers_from : integers_from;  // floats this large are all integers, so adding it rounds
  return int(value > -integers_from && value < integers_from ? value + anchor - anchor : value);
}

}  // namespace detail

template <DType type> using TypeOf = typename detail::NamedType<type>::type;
template <class T> inline constexpr DType dtype_of = detail::DTypeOf<T>::value;
template <class T> using SumOf = typename detail::DefaultSum<T>::type;

// Rounds to nearest even. FP8 and 8-bit integers saturate. So does an int made from a floating-point value, with 0 for
// NaN, while one made from a wider integer wraps, as integer accumulators do.
template <class To, class From> ESTOC_HOST_DEVICE To convert(From value) {
  using namespace detail;
  if constexpr (is_same<To, From>)
    return value;
  else if constexpr (is_fp8<To>)
    return To(clamped(float(value), -To::largest, +To::largest));
  else if constexpr (!is_plain_integer<To> || is_same<To, i64> ||
                     (is_same<To, int> && (is_plain_integer<From> || bits_of<From> < 8)))
    return To(value);
  else if constexpr (!is_plain_integer<From>)
    return convert<To>(nearest_int(Conditional<is_same<From, double>, double, float>(value)));
  else
    return To(clamped<decltype(+value)>(value, is_same<To, s8> ? -128 : 0, is_same<To, s8> ? 127 : 255));
}

}  // namespace estoc
