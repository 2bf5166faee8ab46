// Arithmetic on two f16 or bf16 in one register, the first in the low half. NVIDIA's GPUs have an instruction for each
// function, and the other targets compute the same in software.
#pragma once

#include <estoc/arch/types.hpp>

namespace estoc::arch {

// Half 0 or 1.
template <class T> ESTOC_HOST_DEVICE T half_of(u32 pair, int half) {
  return detail::reinterpret_bits<T>(u16(pair >> 16 * half));
}

// One half in both. The instruction that reads the result does this for free.
ESTOC_HOST_DEVICE u32 repeated_half(u32 pair, int half) {
#if defined(__CUDA_ARCH__)
  u16 low = 0, high = 0;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(pair));
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(half == 0 ? low : high));
  return pair;
#else
  return (pair >> 16 * half & 0xffff) * 0x10001;
#endif
}

// a * b + c, rounded once. Subnormal numbers are kept.
template <class T> ESTOC_HOST_DEVICE u32 fma_pairs(u32 a, u32 b, u32 c) {
  u32 result = 0;
#if defined(__CUDA_ARCH__)
  if constexpr (dtype_of<T> == DType::f16)
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  else
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
#else
  for (int half = 0; half < 2; ++half) {
    const double exact = double(half_of<T>(a, half)) * half_of<T>(b, half) + half_of<T>(c, half);
    // Rounding to odd on the way keeps the second rounding right.
    u32 bits = detail::reinterpret_bits<u32>(float(exact));
    if (const double near = detail::reinterpret_bits<float>(bits); near < exact || near > exact)
      bits = (bits - u32(near * near > exact * exact)) | 1;
    result |= u32(T(detail::reinterpret_bits<float>(bits)).bits) << 16 * half;
  }
#endif
  return result;
}

// (word & mask) ^ bits. Left to itself, the compiler takes two instructions for two constants.
ESTOC_HOST_DEVICE u32 mask_and_flip(u32 word, u32 mask, u32 bits) {
#if defined(__CUDA_ARCH__)
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "r"(mask), "r"(bits));
  return word;
#else
  return (word & mask) ^ bits;
#endif
}

// prmt: each of the selector's four nibbles picks a byte of the result, 0 to 3 from `low` and 4 to 7 from `high`.
ESTOC_HOST_DEVICE u32 permute_bytes(u32 low, u32 high, u32 selector) {
#if defined(__CUDA_ARCH__)
  return __byte_perm(low, high, selector);
#else
  u32 result = 0;
  for (int i = 0; i < 4; ++i) result |= u32(u8((u64(high) << 32 | low) >> 8 * (selector >> 4 * i & 7))) << 8 * i;
  return result;
#endif
}

// Two FP8 values as two f16, which is exact.
template <class Fp8> ESTOC_HOST_DEVICE u32 fp8_pair_to_f16(u16 bytes) {
  const u32 high_bytes = permute_bytes(bytes, 0, 0x1404);
  if constexpr (dtype_of<Fp8> == DType::e5m2) return high_bytes;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  u32 pair = 0;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(bytes));
  return pair;
#else
  // As an f16 whose exponent is 8 too low. Only NaN's magnitude carries into the exponent's top bit.
  const u32 magnitudes = (high_bytes & 0x7f007f00) >> 1, nans = (magnitudes + 0x00800080) & 0x40004000;
  return fma_pairs<f16>((high_bytes & 0x80008000) | magnitudes | nans, 0x5c005c00, 0x80008000);
#endif
}

}  // namespace estoc::arch
