// Instructions of Ampere and every later GPU. Warp collectives need all 32 lanes.
#pragma once

#include <estoc/arch/mma_sync.hpp>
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

// Expands to the load for the size of T, and returns the value. `load` gets the PTX type and operands, the number of
// the next asm operand, and the outputs.
#define ESTOC_LOAD_SIZED(load, mode)                                                                         \
  static_assert(sizeof(T) <= 16 && (sizeof(T) & (sizeof(T) - 1)) == 0, "a load has 1, 2, 4, 8 or 16 bytes"); \
  if constexpr (sizeof(T) == 1) {                                                                            \
    u16 bits = 0;                                                                                            \
    load("u8 %0, [%1];", "%2", mode "h"(bits));                                                              \
    return detail::reinterpret_bits<T>(u8(bits));                                                            \
  } else if constexpr (sizeof(T) == 2) {                                                                     \
    u16 bits = 0;                                                                                            \
    load("b16 %0, [%1];", "%2", mode "h"(bits));                                                             \
    return detail::reinterpret_bits<T>(bits);                                                                \
  } else if constexpr (sizeof(T) == 4) {                                                                     \
    u32 bits = 0;                                                                                            \
    load("b32 %0, [%1];", "%2", mode "r"(bits));                                                             \
    return detail::reinterpret_bits<T>(bits);                                                                \
  } else if constexpr (sizeof(T) == 8) {                                                                     \
    u64 bits = 0;                                                                                            \
    load("b64 %0, [%1];", "%2", mode "l"(bits));                                                             \
    return detail::reinterpret_bits<T>(bits);                                                                \
  } else {                                                                                                   \
    detail::Vector<u32, 4> bits{};                                                                           \
    load("v4.b32 {%0, %1, %2, %3}, [%4];", "%5", mode "r"(bits.values[0]), mode "r"(bits.values[1]),         \
         mode "r"(bits.values[2]), mode "r"(bits.values[3]));                                                \
    return detail::reinterpret_bits<T>(bits);                                                                \
  }
#define ESTOC_LOAD_IF(text, flag, ...)                                             \
  asm volatile("{.reg .pred p; setp.ne.b32 p, " flag ", 0; @p ld.global." text "}" \
               : __VA_ARGS__                                                       \
               : "l"(from), "r"(int(condition)))
// Not .nc: ptxas would hoist such a load above wait_for_previous_kernel, volatile or not.
#define ESTOC_LOAD_STREAMING(text, flag, ...) asm volatile("ld.global.L1::no_allocate." text : __VA_ARGS__ : "l"(from))
#define ESTOC_LOAD_COHERENT(text, flag, ...) asm volatile("ld.global.cg." text : __VA_ARGS__ : "l"(from) : "memory")

// These three load 1 to 16 bytes of global memory, aligned to their size.
// Gives zeros if the condition fails. There is no branch, so many can be in flight.
template <class T> ESTOC_DEVICE T load_if(bool condition, const T* from) { ESTOC_LOAD_SIZED(ESTOC_LOAD_IF, "+"); }
// For data that is read once, and that this kernel does not write.
template <class T> ESTOC_DEVICE T load_streaming(const T* from) { ESTOC_LOAD_SIZED(ESTOC_LOAD_STREAMING, "="); }
// For data that another block wrote, of which this SM's L1 may hold a stale copy.
template <class T> ESTOC_DEVICE T load_coherent(const T* from) { ESTOC_LOAD_SIZED(ESTOC_LOAD_COHERENT, "="); }

#undef ESTOC_LOAD_COHERENT
#undef ESTOC_LOAD_STREAMING
#undef ESTOC_LOAD_IF
#undef ESTOC_LOAD_SIZED

// One store, aligned to its size. The compiler often splits a plain assignment of a vector into its elements.
template <class T> ESTOC_DEVICE void store_if(bool condition, T* to, T value) {
#define ESTOC_STORE_IF(text, ...)                                                                             \
  asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p st.global." text ";}" ::"l"(to), "r"(int(condition)), \
               __VA_ARGS__)
  static_assert(sizeof(T) <= 16 && (sizeof(T) & (sizeof(T) - 1)) == 0, "a store has 1, 2, 4, 8 or 16 bytes");
  if constexpr (sizeof(T) == 1) {
    ESTOC_STORE_IF("b8 [%0], %2", "h"(u16(detail::reinterpret_bits<u8>(value))));
  } else if constexpr (sizeof(T) == 2) {
    ESTOC_STORE_IF("b16 [%0], %2", "h"(detail::reinterpret_bits<u16>(value)));
  } else {
    const auto [words] = detail::reinterpret_bits<detail::Vector<u32, sizeof(T) / 4>>(value);
    if constexpr (sizeof(T) == 4)
      ESTOC_STORE_IF("b32 [%0], %2", "r"(words[0]));
    else if constexpr (sizeof(T) == 8)
      ESTOC_STORE_IF("v2.b32 [%0], {%2, %3}", "r"(words[0]), "r"(words[1]));
    else
      ESTOC_STORE_IF("v4.b32 [%0], {%2, %3, %4, %5}", "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]));
  }
#undef ESTOC_STORE_IF
}

// Returns the old value. It is relaxed, and orders no other access.
ESTOC_DEVICE u32 atomic_add(u32* at, u32 value) { return atomicAdd(at, value); }

// Acquire, release and fence at GPU scope.
ESTOC_DEVICE u32 load_acquire(const u32* from) {
  u32 value = 0;
  asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}
ESTOC_DEVICE void store_release(u32* to, u32 value) {
  asm volatile("st.release.gpu.b32 [%0], %1;" ::"l"(to), "r"(value) : "memory");
}
ESTOC_DEVICE void fence_device() { __threadfence(); }

// Call this in each iteration of a loop that waits for another thread's write.
ESTOC_DEVICE void spin_pause() { asm volatile("nanosleep.u32 20;" ::: "memory"); }

// Marks scratch memory as dead, so that the emulator's race check ignores its final value.
template <class T> ESTOC_DEVICE void forget(T* /*at*/) {}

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
ESTOC_DEVICE bool any_lane(bool condition) { return __any_sync(~0U, int(condition)) != 0; }

// Converts two floats to f16, bf16 or FP8 and packs them, the first in the lowest bits. FP8 saturates.
template <class T> ESTOC_DEVICE u32 pack(float low, float high) {
  u32 pair = 0;
  u16 bytes = 0;
  if constexpr (dtype_of<T> == DType::f16)
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else if constexpr (dtype_of<T> == DType::bf16)
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else if constexpr (target == Target::sm80)
    pair = detail::converted_pair<T>(low, high);
  else if constexpr (dtype_of<T> == DType::e4m3)
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bytes) : "f"(high), "f"(low));
  else
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(bytes) : "f"(high), "f"(low));
  return pair | bytes;
}

// The same value as float(value), in the fewest instructions.
template <class T> ESTOC_DEVICE float widen(T value) {
  float wide = 0;
  if constexpr (dtype_of<T> == DType::f16) {
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  } else if constexpr (dtype_of<T> == DType::e5m2) {
    wide = widen(detail::reinterpret_bits<f16>(u16(value.bits << 8)));
  } else if constexpr (dtype_of<T> == DType::e4m3 && target != Target::sm80) {
    u32 halves = 0;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(u16(value.bits)));
    wide = widen(detail::reinterpret_bits<f16>(u16(halves)));
  } else if constexpr (dtype_of<T> == DType::e4m3) {  // as an f16 whose exponent is 8 too low
    const u32 magnitude = value.bits & 0x7fU, sign = (value.bits & 0x80U) << 8;
    wide = 256 * widen(detail::reinterpret_bits<f16>(u16(magnitude == 0x7f ? 0x7e00 : sign | magnitude << 7)));
  } else {
    wide = float(value);
  }
  return wide;
}

// To nearest. Ties go to even from sm_90 on, where that takes one instruction, and elsewhere away from zero.
ESTOC_DEVICE tf32 round_to_tf32(float value) {
  tf32 rounded;
  if constexpr (target == Target::sm90)
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(rounded.bits) : "f"(value));
  else
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded.bits) : "f"(value));
  return rounded;
}

// Adds the four products of the bytes of `a` and `b`, each s8 or u8. The sum wraps.
template <class A, class B> ESTOC_DEVICE int dot4(u32 a, u32 b, int sum) {
  static_assert(detail::is_byte<A> && detail::is_byte<B>);
  using Types = detail::Spliced<(detail::PtxText{} << (detail::is_same<A, s8> ? ".s32" : ".u32")
                                                   << (detail::is_same<B, s8> ? ".s32" : ".u32"))>;
  asm("dp4a%3 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b), "C"(Types::value));
  return sum;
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

}  // namespace estoc::arch
