// The sine and cosine of any float, within 3 units in the last place, with no branch and no table in memory.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc::detail {

// The fraction of |x| / (2 pi) in 64 bits, for |x| >= 1: Payne and Hanek's reduction. The mantissa is multiplied by the
// 96 bits of 1 / (2 pi) that matter for its exponent, since earlier bits add only full periods.
ESTOC_HOST_DEVICE u64 fraction_of_period(u32 float_bits) {
  const u32 mantissa = (float_bits & 0x7fffff) | 0x800000, exponent = (float_bits >> 23) - 127;
  // 2^-23 / (2 pi).
  u32 words[] = {0x00000051, 0x7cc1b727, 0x220a94fe, 0x13abe8fa, 0x9a6ee06d, 0xb14acc9e, 0x21c820ff};
  ESTOC_UNROLL
  for (int i = 0; i < 5; ++i) words[i] = (exponent & 64) != 0 ? words[i + 2] : words[i];
  ESTOC_UNROLL
  for (int i = 0; i < 4; ++i) words[i] = (exponent & 32) != 0 ? words[i + 1] : words[i];
  ESTOC_UNROLL
  for (int i = 0; i < 3; ++i) words[i] = u32((u64(words[i]) << 32 | words[i + 1]) << exponent % 32 >> 32);
  return (u64(mantissa * words[0]) << 32) + u64(mantissa) * words[1] + (u64(mantissa) * words[2] >> 32);
}

template <bool cosine> ESTOC_HOST_DEVICE float sine_or_cosine(float x) {
  const u32 bits = reinterpret_bits<u32>(x), sign = bits & 0x80000000;
  const float magnitude = reinterpret_bits<float>(bits ^ sign);
  const u64 fraction = fraction_of_period(bits);
  // |x| is angle + quadrant * pi / 2. The difference is NaN where x is not finite.
  const float reduced = float(i64(fraction << 2)) * 0x1.921fb6p-64F + (x - x);  // NOLINT(misc-redundant-expression)
  const float angle = magnitude < 1 ? magnitude : reduced;
  const u32 quadrant = (magnitude < 1 ? 0 : (u32(fraction >> 61) + 1) / 2) + (cosine ? 1 : 0);

  // Minimax fits on [-1, 1].
  const float square = angle * angle;
  const float odd = ((2.69480847e-6F * square - 1.98361144e-4F) * square + 8.33331607e-3F) * square - 0.166666672F;
  const float even = ((2.42002843e-5F * square - 1.3884675e-3F) * square + 4.16665748e-2F) * square - 0.5F;
  const float value = quadrant % 2 != 0 ? even * square + 1 : odd * square * angle + angle;
  return reinterpret_bits<float>(reinterpret_bits<u32>(value) ^ (quadrant / 2 << 31) ^ (cosine ? 0 : sign));
}

}  // namespace estoc::detail
