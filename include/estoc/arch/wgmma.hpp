// wgmma, Hopper's asynchronous warpgroup multiply. It needs the target sm_90a.
// The sequence is: wgmma_fence, the multiplies, wgmma_commit, wgmma_wait, wgmma_pin.
#pragma once

#include <estoc/arch/types.hpp>
#include <estoc/arch/wgmma_registers.hpp>

namespace estoc::detail {

// Instruction text is built at compile time and spliced in through the "C" constraint.
struct PtxText {
  char chars[64]{};

  ESTOC_HOST_DEVICE constexpr PtxText& operator<<(const char* text) {
    char* end = chars;
    while (*end != 0) ++end;
    while (*text != 0) *end++ = *text++;
    return *this;
  }
  ESTOC_HOST_DEVICE constexpr PtxText& operator<<(int value) {
    for (int place = 100; place > 0; place /= 10) {
      const char digit[] = {char('0' + value / place % 10), 0};
      if (value >= place || place == 1) *this << digit;
    }
    return *this;
  }
};

// The constraint takes only a whole array variable, so the characters are copied into one.
template <PtxText text, int... index> struct Spliced : Spliced<text, index..., sizeof...(index)> {};
template <PtxText text, int... index>
  requires(text.chars[sizeof...(index)] == 0)
struct Spliced<text, index...> {
  static constexpr char value[] = {text.chars[index]..., 0};
};

}  // namespace estoc::detail

namespace estoc::arch {

// False while nvcc compiles for another target, as `-arch=sm_90a` also does for plain sm_90.
#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
inline constexpr bool has_wgmma = false;
#else
inline constexpr bool has_wgmma = true;
#endif

// Starts d = a * b, or d += a * b, for 64 rows, 2 * count columns and 16 of K, in f16 or bf16.
// In warp w, lane l holds in d[i] row 16w + l/4 + 8(i/2 % 2) and column 8(i/4) + 2(l % 4) + i % 2.
template <class T, Major a_major = Major::k, Major b_major = Major::k, int count>
ESTOC_DEVICE void wgmma(float (&d)[count], u64 a_descriptor, u64 b_descriptor, bool accumulate) {
  static_assert(sizeof(T) == 2 && count % 4 == 0 && count <= 128);
  using detail::PtxText;
  using Opcode = detail::Spliced<(PtxText{} << "wgmma.mma_async.sync.aligned.m64n" << 2 * count << "k16.f32."
                                            << name_of(dtype_of<T>) << "." << name_of(dtype_of<T>))>;
  using Immediates = detail::Spliced<(PtxText{} << ",1,1," << int(a_major) << "," << int(b_major) << ";")>;
  // clang-format off
#define ESTOC_WG_CASE(groups, opcode, immediates, flag, a, b)                                                   \
  if constexpr (count == 4 * (groups))                                                                          \
    asm volatile("{.reg .pred p; setp.ne.b32 p,%" #flag ",0; %" #opcode                                         \
                 " {" ESTOC_WG_QUOTE(ESTOC_WG_DROP_FIRST(ESTOC_WG_##groups(ESTOC_WG_NAMES))) "},"               \
                 "%" #a ",%" #b ",p%" #immediates "}"                                                           \
                 : ESTOC_WG_DROP_FIRST(ESTOC_WG_##groups(ESTOC_WG_OPERANDS))                                    \
                 : "C"(Opcode::value), "C"(Immediates::value), "r"(int(accumulate)), "l"(a_descriptor),         \
                   "l"(b_descriptor));
  // clang-format on
  ESTOC_WG_WIDTHS(ESTOC_WG_CASE)
#undef ESTOC_WG_CASE
}

ESTOC_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
ESTOC_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int pending> ESTOC_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

// Stops the compiler from moving uses of the accumulators above the wait.
template <int count> ESTOC_DEVICE void wgmma_pin(float (&d)[count]) {
  // One statement for all, since one for each would add a fifth to the compile time.
#define ESTOC_WG_PIN(groups, ...)      \
  if constexpr (count == 4 * (groups)) \
    asm volatile("" : ESTOC_WG_DROP_FIRST(ESTOC_WG_##groups(ESTOC_WG_OPERANDS))::"memory");
  ESTOC_WG_WIDTHS(ESTOC_WG_PIN)
#undef ESTOC_WG_PIN
}

}  // namespace estoc::arch
