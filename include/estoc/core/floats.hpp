// Narrow floating-point types, for host and device. Conversions round to nearest even and keep NaN.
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

// A float with 10 mantissa bits. Tensor cores ignore the 13 bits below them.
struct tf32 {
  u32 bits;

  tf32() = default;
  ESTOC_HOST_DEVICE explicit tf32(float value) {
    const u32 word = detail::reinterpret_bits<u32>(value);
    const bool is_nan = (word & 0x7fffffff) > 0x7f800000;
    bits = (is_nan ? word | 0x400000 : word + 0xfff + (word >> 13 & 1)) & ~0x1fffU;
  }
  ESTOC_HOST_DEVICE operator float() const { return detail::reinterpret_bits<float>(bits & ~0x1fffU); }
};

// The OCP formats of 8 bits. Beyond the largest value e5m2 gives infinity, and e4m3, which has none, gives NaN;
// `convert` saturates instead.
template <int mantissa_bits> struct Float8 {
  static constexpr float largest = mantissa_bits == 3 ? 448 : 57344;

  u8 bits;

  Float8() = default;
  ESTOC_HOST_DEVICE explicit Float8(float value) {
    const u32 word = detail::reinterpret_bits<u32>(value), magnitude = word & 0x7fffffff;
    u32 rounded = nan;
    if (magnitude <
        rebias + (1U << 23)) {  // subnormal: floats next to `anchor` have the same spacing, so adding it rounds
      constexpr u32 anchor = rebias + ((dropped + 1) << 23);
      const float sum = detail::reinterpret_bits<float>(magnitude) + detail::reinterpret_bits<float>(anchor);
      rounded = detail::reinterpret_bits<u32>(sum) - anchor;
    } else if (magnitude <= 0x7f800000) {
      const u32 half_up = (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
      rounded = detail::lesser((magnitude - rebias + half_up) >> dropped, +overflow);
    }
    bits = u8((word >> 24 & 0x80) | rounded);
  }
  ESTOC_HOST_DEVICE operator float() const {
    const u32 magnitude = bits & 0x7fU;
    u32 word = (magnitude << dropped) + rebias;
    if (magnitude >= overflow)
      word = magnitude == overflow && overflow != nan ? 0x7f800000 : 0x7fc00000;
    else if (magnitude >> mantissa_bits == 0)
      word = detail::reinterpret_bits<u32>(float(int(magnitude)) * (mantissa_bits == 3 ? 0x1p-9F : 0x1p-16F));
    return detail::reinterpret_bits<float>((bits & 0x80U) << 24 | word);
  }

 private:
  static_assert(mantissa_bits == 2 || mantissa_bits == 3);
  static constexpr u32 dropped = 23 - mantissa_bits, rebias = (mantissa_bits == 3 ? 120U : 112U) << 23;
  static constexpr u32 nan = mantissa_bits == 3 ? 0x7f : 0x7e, overflow = mantissa_bits == 3 ? 0x7f : 0x7c;
};

using e4m3 = Float8<3>;
using e5m2 = Float8<2>;

// The OCP format for scales: 2^(bits - 127), or NaN for 255.
struct e8m0 {
  u8 bits;

  ESTOC_HOST_DEVICE operator float() const {
    return detail::reinterpret_bits<float>(u32(bits) << 23 | (bits == 0 || bits == 0xff ? 0x400000 : 0));
  }
};

}  // namespace estoc
