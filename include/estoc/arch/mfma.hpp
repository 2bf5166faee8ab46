// MFMA, the warp's matrix multiply on AMD's gfx90a and gfx942.
#pragma once

#include <estoc/arch/target.hpp>

namespace estoc::detail {

template <class T, int count> using NativeVector = T __attribute__((ext_vector_type(count)));

// One lane's operand, as the builtins take it.
template <class T, int count> ESTOC_DEVICE auto mfma_operand(const arch::Register<T> (&registers)[count]) {
  if constexpr (is_same<T, tf32>) {
    return float(registers[0]);
  } else if constexpr (count == 1) {
    return registers[0];
  } else {
    using Operand = Conditional<is_same<T, s8>, long, NativeVector<Conditional<is_same<T, f16>, _Float16, short>, 4>>;
    return reinterpret_bits<Operand>(NativeVector<u32, 2>{registers[0], registers[1]});
  }
}

template <class T, int m, class Operand, class Accumulators>
ESTOC_DEVICE Accumulators mfma(Operand a, Operand b, Accumulators acc) {
#define ESTOC_MFMA(of_16, of_32)                              \
  if constexpr (m == 16)                                      \
    return __builtin_amdgcn_mfma_##of_16(a, b, acc, 0, 0, 0); \
  else                                                        \
    return __builtin_amdgcn_mfma_##of_32(a, b, acc, 0, 0, 0)
  if constexpr (is_same<T, f16>) {
    ESTOC_MFMA(f32_16x16x16f16, f32_32x32x8f16);
  } else if constexpr (is_same<T, bf16>) {
    ESTOC_MFMA(f32_16x16x16bf16_1k, f32_32x32x8bf16_1k);
  } else if constexpr (is_same<Operand, float>) {
    ESTOC_MFMA(f32_16x16x4f32, f32_32x32x2f32);
  } else if constexpr (is_same<Operand, u32>) {
    ESTOC_MFMA(i32_16x16x16i8, i32_32x32x8i8);
  } else if constexpr (is_same<Operand, long>) {
    ESTOC_MFMA(i32_16x16x32_i8, i32_32x32x16_i8);
  } else {
    return __builtin_amdgcn_mfma_f64_16x16x4f64(a, b, acc, 0, 0, 0);
  }
#undef ESTOC_MFMA
}

}  // namespace estoc::detail

namespace estoc::arch {

// d += a * b by the whole warp, in any form that has_mma accepts. With e = mk / 64 and g = l / m, lane l holds
//   in a row l % m and in b column l % m, at k from eg to eg + e - 1, and
//   in d[i] column l % m and row 4(g + (64 / m)(i/4)) + i % 4, or for f64 row g + 4i.
template <class A, class B, int m, int n, int k, Combine combine = Combine::multiply_add, class Sum>
ESTOC_DEVICE void mma(Sum (&d)[m * n / warp_size], const Register<A> (&a)[operand_registers<A, m, k>],
                      const Register<B> (&b)[operand_registers<B, n, k>]) {
  if constexpr (detail::require_mma<A, B, Sum, m, n, k, combine>()) {
    detail::NativeVector<Sum, m * n / warp_size> acc;
    __builtin_memcpy(&acc, d, sizeof acc);
    acc = detail::mfma<A, m>(detail::mfma_operand<A>(a), detail::mfma_operand<B>(b), acc);
    __builtin_memcpy(d, &acc, sizeof acc);
  }
}

}  // namespace estoc::arch
