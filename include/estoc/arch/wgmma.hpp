// wgmma, Hopper's asynchronous warpgroup multiply. It needs the target sm_90a.
// The sequence is: wgmma_fence, the multiplies, wgmma_commit, wgmma_wait, wgmma_pin.
#pragma once

#include <estoc/arch/ptx_text.hpp>
#include <estoc/arch/types.hpp>
#include <estoc/arch/wgmma_registers.hpp>

namespace estoc::detail {

// One statement serves both forms, since each adds to the time that every kernel takes to compile.
template <bool sparse, class A, arch::Major a_major, arch::Major b_major, class B, class Sum, int count>
ESTOC_DEVICE void wgmma_from_shared(Sum (&d)[count], u64 a_descriptor, u32 metadata, u64 b_descriptor,
                                    bool accumulate) {
  require_wgmma<A, B, Sum, a_major, b_major, 2 * count>();
  using Opcode =
      Spliced<(PtxText{} << (sparse ? "sp." : "") << "sync.aligned.m64n" << 2 * count << "k"
                         << (sparse ? 512 : 256) / bits_of<A> << dtype_of<Sum> << dtype_of<A> << dtype_of<B>)>;
  using Rest = Spliced<(
      sizeof(A) == 2 ? PtxText{} << (sparse ? "e,0," : "") << "p,1,1," << int(a_major) << "," << int(b_major) << ";"
                     : PtxText{} << (sparse ? "e,0," : "") << (is_integer(dtype_of<A>) ? "p;" : "p,1,1;"))>;
  // clang-format off
#define ESTOC_WG_CASE(operands, groups, opcode, rest, flag, a, b, e, ...)                                       \
  if constexpr (count == 4 * (groups))                                                                          \
    asm volatile("{.reg .pred p; .reg .b32 e; setp.ne.b32 p,%" #flag ",0; mov.b32 e,%" #e "; "                  \
                 "wgmma.mma_async.%" #opcode                                                                    \
                 " {" ESTOC_WG_QUOTE(ESTOC_WG_DROP_FIRST(ESTOC_WG_##groups(ESTOC_WG_NAMES))) "},"               \
                 "%" #a ",%" #b ",%" #rest "}"                                                                  \
                 : ESTOC_WG_DROP_FIRST(ESTOC_WG_##groups(operands))                                             \
                 : "C"(Opcode::value), "C"(Rest::value), "r"(int(accumulate)), "l"(a_descriptor),               \
                   "l"(b_descriptor), "r"(metadata));
  // clang-format on
  ESTOC_WG_EACH(ESTOC_WG_CASE)
#undef ESTOC_WG_CASE
}

}  // namespace estoc::detail

namespace estoc::arch {

// False while nvcc compiles for another target, as `-arch=sm_90a` also does for plain sm_90.
#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
inline constexpr bool has_wgmma = false;
#else
inline constexpr bool has_wgmma = true;
#endif

// Starts d = a * b, or d += a * b, for 64 rows, 2 * count columns and 32 bytes of K. Integer accumulators wrap.
// In warp w, lane l holds in d[i] row 16w + l/4 + 8(i/2 % 2) and column 8(i/4) + 2(l % 4) + i % 2.
template <class A, Major a_major = Major::k, Major b_major = Major::k, class B = A, class Sum, int count>
ESTOC_DEVICE void wgmma(Sum (&d)[count], u64 a_descriptor, u64 b_descriptor, bool accumulate) {
  detail::wgmma_from_shared<false, A, a_major, b_major, B>(d, a_descriptor, 0, b_descriptor, accumulate);
}

// The same for 64 bytes of K, and a 2:4 sparse A of 8 or 16 bits. Its descriptor is that of the kept values. `metadata`
// must keep its value until the wait. It has four bits for each group of four: the place of the first kept value, and
// then a later place for the second. With r = 16w + l/4, and groups in the order of K, lane l gives:
//
//   16 bits   if l % 4 < 2: four groups of row r from K = 16(l % 2), and then the same of row r + 8
//   8 bits    eight groups of row r + 8(l % 2), from K = 32(l/2 % 2)
template <class A, Major b_major = Major::k, class B = A, class Sum, int count>
ESTOC_DEVICE void wgmma_sparse(Sum (&d)[count], u64 a_descriptor, const u32& metadata, u64 b_descriptor,
                               bool accumulate) {
  static_assert(bits_of<A> <= 16);
  detail::wgmma_from_shared<true, A, Major::k, b_major, B>(d, a_descriptor, metadata, b_descriptor, accumulate);
}

// `wgmma` with A in registers, which must keep their values until the wait. In warp w, lane l holds in a[i] row
// 16w + l/4 + 8(i % 2), and the four bytes of K from 4(l % 4) + 16(i/2).
template <class A = tf32, Major b_major = Major::k, class B = A, class Sum, int count>
ESTOC_DEVICE void wgmma(Sum (&d)[count], const Register<A> (&a)[4], u64 b_descriptor, bool accumulate) {
  using detail::PtxText;
  detail::require_wgmma<A, B, Sum, Major::k, b_major, 2 * count>();
  using Opcode = detail::Spliced<(PtxText{} << "m64n" << 2 * count << "k"
                                            << 256 / bits_of<A> << dtype_of<Sum> << dtype_of<A> << dtype_of<B>)>;
  using Immediates = detail::Spliced<(sizeof(A) == 2 ? PtxText{} << ",1,1," << int(b_major) << ";"
                                                     : PtxText{} << (is_integer(dtype_of<A>) ? ";" : ",1,1;"))>;
  const auto word = [&](int i) { return detail::reinterpret_bits<u32>(a[i]); };
  // clang-format off
#define ESTOC_WG_CASE(operands, groups, opcode, immediates, flag, a0, a1, a2, a3, b)                            \
  if constexpr (count == 4 * (groups))                                                                          \
    asm volatile("{.reg .pred p; setp.ne.b32 p,%" #flag ",0; wgmma.mma_async.sync.aligned.%" #opcode            \
                 " {" ESTOC_WG_QUOTE(ESTOC_WG_DROP_FIRST(ESTOC_WG_##groups(ESTOC_WG_NAMES))) "},"               \
                 "{%" #a0 ",%" #a1 ",%" #a2 ",%" #a3 "},%" #b ",p%" #immediates "}"                             \
                 : ESTOC_WG_DROP_FIRST(ESTOC_WG_##groups(operands))                                             \
                 : "C"(Opcode::value), "C"(Immediates::value), "r"(int(accumulate)), "r"(word(0)), "r"(word(1)),\
                   "r"(word(2)), "r"(word(3)), "l"(b_descriptor));
  // clang-format on
  ESTOC_WG_EACH(ESTOC_WG_CASE)
#undef ESTOC_WG_CASE
}

ESTOC_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
ESTOC_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int pending> ESTOC_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

// One statement for all accumulators, since one for each would add a fifth to the compile time.
#define ESTOC_WG_PIN(operands, groups, ...) \
  if constexpr (count == 4 * (groups)) asm volatile("" : ESTOC_WG_DROP_FIRST(ESTOC_WG_##groups(operands))::"memory");

// Stops the compiler from moving uses of the accumulators above the wait, or their first values below the fence, as
// CUTLASS's warpgroup_fence_operand does.
template <int count, class Sum> ESTOC_DEVICE void wgmma_pin(Sum (&d)[count]) { ESTOC_WG_EACH(ESTOC_WG_PIN); }
#undef ESTOC_WG_PIN

// The same for an A in registers, or for metadata, before the fence.
ESTOC_DEVICE void wgmma_pin(u32& metadata) { asm volatile("" : "+r"(metadata)::"memory"); }
ESTOC_DEVICE void wgmma_pin(tf32 (&a)[4]) {
  asm volatile("" : "+r"(a[0].bits), "+r"(a[1].bits), "+r"(a[2].bits), "+r"(a[3].bits)::"memory");
}
ESTOC_DEVICE void wgmma_pin(u32 (&a)[4]) {
  asm volatile("" : "+r"(a[0]), "+r"(a[1]), "+r"(a[2]), "+r"(a[3])::"memory");
}

}  // namespace estoc::arch
