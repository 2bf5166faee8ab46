// mma.sync, the warp's matrix multiply on NVIDIA GPUs.
#pragma once

#include <estoc/arch/ptx_text.hpp>
#include <estoc/arch/target.hpp>

namespace estoc::detail {

template <class Opcode, class Sum, int d_words, class Word, int a_words, int b_words>
ESTOC_DEVICE void mma_sync(Sum (&d)[d_words], const Word (&a)[a_words], const Word (&b)[b_words]) {
  // The asm operands are D, the opcode, eight slots for A and four for B. Each form uses only the first slots.
#define ESTOC_MMA_CASE(d_count, a_count, text, in, ...)                                             \
  if constexpr (d_words == (d_count) && a_words == (a_count))                                       \
    asm("mma.sync.aligned." text                                                                    \
        : __VA_ARGS__                                                                               \
        : "C"(Opcode::value), in(a[0]), in(a[1 % a_words]), in(a[2 % a_words]), in(a[3 % a_words]), \
          in(a[4 % a_words]), in(a[5 % a_words]), in(a[6 % a_words]), in(a[7 % a_words]), in(b[0]), \
          in(b[1 % b_words]), in(b[2 % b_words]), in(b[3 % b_words]));
#define ESTOC_MMA_2(a_count, operands, out, in) \
  ESTOC_MMA_CASE(2, a_count, "%2 {%0,%1}," operands ",{%0,%1};", in, out(d[0]), out(d[1]))
#define ESTOC_MMA_4(a_count, operands, out, in)                                                                   \
  ESTOC_MMA_CASE(4, a_count, "%4 {%0,%1,%2,%3}," operands ",{%0,%1,%2,%3};", in, out(d[0]), out(d[1]), out(d[2]), \
                 out(d[3]))
#define ESTOC_MMA(out, in)                           \
  ESTOC_MMA_2(1, "{%3},{%11}", out, in)              \
  ESTOC_MMA_2(2, "{%3,%4},{%11}", out, in)           \
  ESTOC_MMA_2(4, "{%3,%4,%5,%6},{%11,%12}", out, in) \
  ESTOC_MMA_4(2, "{%5,%6},{%13}", out, in)           \
  ESTOC_MMA_4(4, "{%5,%6,%7,%8},{%13,%14}", out, in) \
  ESTOC_MMA_4(8, "{%5,%6,%7,%8,%9,%10,%11,%12},{%13,%14,%15,%16}", out, in)
  if constexpr (is_same<Sum, float>) {
    ESTOC_MMA("+f", "r")
  } else if constexpr (is_same<Sum, double>) {
    ESTOC_MMA("+d", "d")
  } else {
    ESTOC_MMA("+r", "r")
  }
#undef ESTOC_MMA
#undef ESTOC_MMA_4
#undef ESTOC_MMA_2
#undef ESTOC_MMA_CASE
}

ESTOC_HOST_DEVICE constexpr PtxText mma_opcode(const MmaSpec& mma) {
  PtxText text;
  text << "m" << mma.m << "n" << mma.n << "k" << mma.k << ".row.col";
  if (mma.combine == Combine::saturate) text << ".satfinite";
  text << mma.sum << mma.a << mma.b << mma.sum;
  if (mma.a == DType::b1) text << (mma.combine == Combine::xor_count ? ".xor.popc" : ".and.popc");
  return text;
}

}  // namespace estoc::detail

namespace estoc::arch {

// d += a * b by the whole warp, in any form that has_mma accepts. With e elements in a register, lane l holds
//   in d[i] row l/4 + 8(i/2) and column 2(l % 4) + i % 2,
//   in a[i] row l/4 + 8(i % 2) and k from e(l % 4 + 4(i/2)), and
//   in b[i] column l/4 and k from e(l % 4 + 4i).
template <class A, class B, int m, int n, int k, Combine combine = Combine::multiply_add, class Sum>
ESTOC_DEVICE void mma(Sum (&d)[m * n / warp_size], const Register<A> (&a)[operand_registers<A, m, k>],
                      const Register<B> (&b)[operand_registers<B, n, k>]) {
  if constexpr (detail::require_mma<A, B, Sum, m, n, k, combine>()) {
    using Opcode = detail::Spliced<detail::mma_opcode({dtype_of<A>, dtype_of<B>, dtype_of<Sum>, m, n, k, combine})>;
    if constexpr (detail::is_same<Sum, f16>) {
      u32 pairs[] = {d[0].bits | u32(d[1].bits) << 16, d[2].bits | u32(d[3].bits) << 16};
      detail::mma_sync<Opcode>(pairs, a, b);
      ESTOC_UNROLL
      for (int i = 0; i < 4; ++i) d[i].bits = u16(pairs[i / 2] >> i % 2 * 16);
    } else if constexpr (!detail::is_same<A, tf32>) {
      detail::mma_sync<Opcode>(d, a, b);
    } else if constexpr (k == 4) {
      detail::mma_sync<Opcode>(d, {a[0].bits, a[1].bits}, {b[0].bits});
    } else {
      detail::mma_sync<Opcode>(d, {a[0].bits, a[1].bits, a[2].bits, a[3].bits}, {b[0].bits, b[1].bits});
    }
  }
}

template <class T> ESTOC_DEVICE void mma_m16n8k16(float (&d)[4], const u32 (&a)[4], const u32 (&b)[2]) {
  mma<T, T, 16, 8, 16>(d, a, b);
}

}  // namespace estoc::arch
