// Instructions of Ampere and every later GPU. Warp collectives need all 32 lanes.
#pragma once

#include <estoc/arch/types.hpp>

#if !defined(__CUDACC_RTC__)
#include <cstdio>
#endif

namespace estoc::arch {

// The block's dynamic shared memory, aligned for every swizzle.
ESTOC_DEVICE void* shared_memory() {
  extern __shared__ __align__(1024) char estoc_shared_memory[];
  return estoc_shared_memory;
}

ESTOC_DEVICE SharedAddress shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

template <class T> ESTOC_DEVICE T load_shared(SharedAddress from) {
  return *static_cast<const T*>(__cvta_shared_to_generic(from));
}

template <class T> ESTOC_DEVICE void store_shared(SharedAddress to, T value) {
  *static_cast<T*>(__cvta_shared_to_generic(to)) = value;
}

// Loads 2, 4 or 8 bytes of global memory, or gives zeros. There is no branch, so many can be in flight.
template <class T> ESTOC_DEVICE T load_if(bool condition, const T* from) {
#define ESTOC_LOAD_IF(Bits, type, constraint)                                          \
  Bits bits = 0;                                                                       \
  asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global." type " %0, [%1];}" \
               : constraint(bits)                                                      \
               : "l"(from), "r"(int(condition)));                                      \
  return detail::reinterpret_bits<T>(bits)
  if constexpr (sizeof(T) == 2) {
    ESTOC_LOAD_IF(u16, "b16", "+h");
  } else if constexpr (sizeof(T) == 4) {
    ESTOC_LOAD_IF(u32, "b32", "+r");
  } else {
    ESTOC_LOAD_IF(u64, "b64", "+l");
  }
#undef ESTOC_LOAD_IF
}

ESTOC_DEVICE void prefetch_l2(const void* pointer) { asm volatile("prefetch.global.L2 [%0];" ::"l"(pointer)); }

// Ends the launch with an error.
ESTOC_DEVICE void trap(const char* reason) {
  if (threadIdx.x == 0 && blockIdx.x == 0) printf("estoc: %s\n", reason);
  __trap();
}

ESTOC_DEVICE void sync_warp() { __syncwarp(); }
ESTOC_DEVICE void sync_block() { __syncthreads(); }

// Named barriers 1 to 15; `threads` counts those that wait and those that only arrive.
ESTOC_DEVICE void barrier_sync(u32 id, u32 threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}
ESTOC_DEVICE void barrier_arrive(u32 id, u32 threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// For 32-bit values. A lane whose source lies outside the warp keeps its own value.
template <class T> ESTOC_DEVICE T shuffle(T value, u32 lane) { return __shfl_sync(~0U, value, int(lane)); }
template <class T> ESTOC_DEVICE T shuffle_xor(T value, u32 mask) { return __shfl_xor_sync(~0U, value, int(mask)); }
template <class T> ESTOC_DEVICE T shuffle_up(T value, u32 delta) { return __shfl_up_sync(~0U, value, delta); }
template <class T> ESTOC_DEVICE T shuffle_down(T value, u32 delta) { return __shfl_down_sync(~0U, value, delta); }

// Rounds two floats to f16 or bf16 and packs them, the first in the low half.
template <class T> ESTOC_DEVICE u32 pack(float low, float high) {
  u32 pair = 0;
  if constexpr (dtype_of<T> == DType::f16)
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// The same value as float(value), in one instruction.
template <class T> ESTOC_DEVICE float widen(T value) {
  float wide = 0;
  if constexpr (dtype_of<T> == DType::f16)
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  else
    wide = float(value);
  return wide;
}

// Loads 1, 2 or 4 matrices of 8x8 16-bit elements. Lane 8i + r gives the address of row r of matrix i.
template <bool transpose = false, int count> ESTOC_DEVICE void ldmatrix(u32 (&to)[count], SharedAddress row) {
  static_assert(count == 1 || count == 2 || count == 4);
#define ESTOC_LDMATRIX(trans)                                                                                          \
  if constexpr (count == 1)                                                                                            \
    asm volatile("ldmatrix.sync.aligned.m8n8.x1" trans ".shared.b16 {%0}, [%1];" : "=r"(to[0]) : "r"(row) : "memory"); \
  else if constexpr (count == 2)                                                                                       \
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" trans ".shared.b16 {%0, %1}, [%2];"                                   \
                 : "=r"(to[0]), "=r"(to[1])                                                                            \
                 : "r"(row)                                                                                            \
                 : "memory");                                                                                          \
  else                                                                                                                 \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" trans ".shared.b16 {%0, %1, %2, %3}, [%4];"                           \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                                                  \
                 : "r"(row)                                                                                            \
                 : "memory");
  if constexpr (transpose) {
    ESTOC_LDMATRIX(".trans")
  } else {
    ESTOC_LDMATRIX("")
  }
#undef ESTOC_LDMATRIX
}

// Starts copying 4, 8 or 16 bytes. Only the first `valid_bytes` are read; the rest become zero.
template <int bytes> ESTOC_DEVICE void cp_async(SharedAddress to, const void* from, u32 valid_bytes = bytes) {
  static_assert(bytes == 4 || bytes == 8 || bytes == 16);
  if constexpr (bytes == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid_bytes) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(bytes), "r"(valid_bytes)
                 : "memory");
}
ESTOC_DEVICE void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int pending> ESTOC_DEVICE void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

// d += a * b with mma.sync.m16n8k16, for f16 or bf16.
template <class T> ESTOC_DEVICE void mma_m16n8k16(float (&d)[4], const u32 (&a)[4], const u32 (&b)[2]) {
#define ESTOC_MMA(type)                                                      \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  static_assert(sizeof(T) == 2);
  if constexpr (dtype_of<T> == DType::f16)
    ESTOC_MMA("f16");
  else
    ESTOC_MMA("bf16");
#undef ESTOC_MMA
}

}  // namespace estoc::arch
