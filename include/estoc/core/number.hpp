// Element types, for host and device. Conversions round to nearest even and keep NaN.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc {

struct f16 {
  u16 bits;

  f16() = default;
  ESTOC_HOST_DEVICE explicit f16(float value) {
    const u32 word = detail::reinterpret_bits<u32>(value), magnitude = word & 0x7fffffff;
    u32 rounded = 0;
    if (magnitude >= 0x47800000)  // 2^16 and above
      rounded = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    else if (magnitude < 0x38800000)  // subnormal: a float next to 0.5 has the same spacing, so adding 0.5 rounds
      rounded = detail::reinterpret_bits<u32>(detail::reinterpret_bits<float>(magnitude) + 0.5F) - 0x3f000000;
    else
      rounded = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
    bits = u16((word >> 16 & 0x8000) | rounded);
  }

  ESTOC_HOST_DEVICE operator float() const {
    const u32 magnitude = bits & 0x7fffU;
    const u32 normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000 : 0x38000000);
    const u32 subnormal = detail::reinterpret_bits<u32>(float(int(magnitude)) * 0x1p-24F);
    const u32 is_subnormal = 0U - u32(magnitude < 0x400);  // a mask, so that host loops vectorise
    return detail::reinterpret_bits<float>((bits & 0x8000U) << 16 | (subnormal & is_subnormal) |
                                           (normal & ~is_subnormal));
  }
};

struct bf16 {
  u16 bits;

  bf16() = default;
  ESTOC_HOST_DEVICE explicit bf16(float value) {
    const u32 word = detail::reinterpret_bits<u32>(value);
    const bool is_nan = (word & 0x7fffffff) > 0x7f800000;
    bits = u16((is_nan ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16);
  }

  ESTOC_HOST_DEVICE operator float() const { return detail::reinterpret_bits<float>(u32(bits) << 16); }
};

enum class DType { f16, bf16, f32, f64 };

ESTOC_HOST_DEVICE constexpr int size_of(DType type) { return type == DType::f64 ? 8 : type == DType::f32 ? 4 : 2; }

ESTOC_HOST_DEVICE constexpr const char* name_of(DType type) {
  constexpr const char* names[] = {"f16", "bf16", "f32", "f64"};
  return names[int(type)];
}

namespace detail {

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
#undef ESTOC_NAME_TYPE

}  // namespace detail

template <DType type> using TypeOf = typename detail::NamedType<type>::type;
template <class T> inline constexpr DType dtype_of = detail::DTypeOf<T>::value;

}  // namespace estoc
