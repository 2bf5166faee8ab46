// Instructions of AMD's gfx906, gfx90a and gfx942, under the names that arch/sm80.hpp documents. A warp has 64 lanes.
#pragma once

#include <estoc/arch/hip_names.hpp>

namespace estoc::detail {

using SharedByte = __attribute__((address_space(3))) char;

template <int bytes> struct WordOf {
  static_assert(bytes == 8 || bytes == 16, "a load has 1, 2, 4, 8 or 16 bytes");
  using type = u32 __attribute__((ext_vector_type(bytes / 4)));
};
template <> struct WordOf<1> {
  using type = u8;
};
template <> struct WordOf<2> {
  using type = u16;
};
template <> struct WordOf<4> {
  using type = u32;
};
template <int bytes> using Word = typename WordOf<bytes>::type;

ESTOC_DEVICE void* shared_pointer(arch::SharedAddress address) { return (char*)(SharedByte*)u64(address); }

ESTOC_DEVICE u32 lane_in_warp() { return __builtin_amdgcn_mbcnt_hi(~0U, __builtin_amdgcn_mbcnt_lo(~0U, 0)); }

}  // namespace estoc::detail

namespace estoc::arch {

ESTOC_DEVICE void* shared_memory() {
  extern __shared__ __attribute__((aligned(1024))) char estoc_shared_memory[];
  return estoc_shared_memory;
}

// Only a C-style cast changes the address space.
ESTOC_DEVICE SharedAddress shared_address(const void* pointer) { return u32(u64((const detail::SharedByte*)pointer)); }

template <class T> ESTOC_DEVICE T load_shared(SharedAddress from) {
  return *static_cast<const T*>(detail::shared_pointer(from));
}
template <class T> ESTOC_DEVICE void store_shared(SharedAddress to, T value) {
  *static_cast<T*>(detail::shared_pointer(to)) = value;
}

template <class T> ESTOC_DEVICE T load_if(bool condition, const T* from) {
  detail::Word<sizeof(T)> bits{};
  if (condition) __builtin_memcpy(&bits, __builtin_assume_aligned(from, sizeof(T)), sizeof(T));
  return detail::reinterpret_bits<T>(bits);
}
template <class T> ESTOC_DEVICE void store_if(bool condition, T* to, T value) {
  if (condition) __builtin_memcpy(__builtin_assume_aligned(to, sizeof(T)), &value, sizeof(T));
}
template <class T> ESTOC_DEVICE T load_streaming(const T* from) {
  return detail::reinterpret_bits<T>(
      __builtin_nontemporal_load(reinterpret_cast<const detail::Word<sizeof(T)>*>(from)));
}
// Only an atomic load is sure to bypass the caches, and it moves at most 8 bytes.
template <class T> ESTOC_DEVICE T load_coherent(const T* from) {
  using Chunk = detail::Conditional<(sizeof(T) < 8), detail::Word<sizeof(T)>, u64>;
  detail::Vector<Chunk, (sizeof(T) + 7) / 8> bits;
  const auto* next = reinterpret_cast<const Chunk*>(from);
  for (Chunk& chunk : bits.values) chunk = __hip_atomic_load(next++, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  return detail::reinterpret_bits<T>(bits);
}

ESTOC_DEVICE u32 atomic_add(u32* at, u32 value) {
  return __hip_atomic_fetch_add(at, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
ESTOC_DEVICE u32 load_acquire(const u32* from) {
  return __hip_atomic_load(from, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
}
ESTOC_DEVICE void store_release(u32* to, u32 value) {
  __hip_atomic_store(to, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}
ESTOC_DEVICE void fence_device() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
ESTOC_DEVICE void spin_pause() { __builtin_amdgcn_s_sleep(1); }
template <class T> ESTOC_DEVICE void forget(T* /*at*/) {}

ESTOC_DEVICE void prefetch_l2(const void* /*pointer*/) {}

// The reason is not printed, since printf needs ROCm's device library.
ESTOC_DEVICE void trap(const char* /*reason*/) { __builtin_trap(); }

ESTOC_DEVICE void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
ESTOC_DEVICE void sync_block() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

template <class T> ESTOC_DEVICE T shuffle(T value, u32 lane) {
  const int bits = detail::reinterpret_bits<int>(value);
  return detail::reinterpret_bits<T>(__builtin_amdgcn_ds_bpermute(int(lane % warp_size * 4), bits));
}
template <class T> ESTOC_DEVICE T shuffle_xor(T value, u32 mask) {
  return shuffle(value, detail::lane_in_warp() ^ mask);
}
template <class T> ESTOC_DEVICE T shuffle_up(T value, u32 delta) {
  const u32 lane = detail::lane_in_warp(), source = lane - delta % warp_size;
  return shuffle(value, source < warp_size ? source : lane);
}
template <class T> ESTOC_DEVICE T shuffle_down(T value, u32 delta) {
  const u32 lane = detail::lane_in_warp(), source = lane + delta % warp_size;
  return shuffle(value, source < warp_size ? source : lane);
}
ESTOC_DEVICE bool any_lane(bool condition) { return __builtin_amdgcn_ballot_w64(condition) != 0; }

template <class T> ESTOC_DEVICE u32 pack(float low, float high) {
  if constexpr (dtype_of<T> == DType::f16)
    return detail::reinterpret_bits<u32>(detail::Vector<_Float16, 2>{{_Float16(low), _Float16(high)}});
  else
    return detail::converted_pair<T>(low, high);
}
template <class T> ESTOC_DEVICE float widen(T value) {
  if constexpr (dtype_of<T> == DType::f16)
    return float(detail::reinterpret_bits<_Float16>(value));
  else
    return float(value);
}
ESTOC_DEVICE tf32 round_to_tf32(float value) { return detail::round_half_away(value); }

template <class A, class B> ESTOC_DEVICE int dot4(u32 a, u32 b, int sum) {
  static_assert(detail::is_byte<A> && detail::is_byte<B>);
  constexpr u32 signs = 0x80808080;
  if constexpr (detail::is_same<A, u8> && detail::is_same<B, u8>)
    return int(__builtin_amdgcn_udot4(a, b, u32(sum), false));
  else if constexpr (detail::is_same<A, B>)
    return __builtin_amdgcn_sdot4(int(a), int(b), sum, false);
  else if constexpr (detail::is_same<A, u8>)
    return dot4<B, A>(b, a, sum);
  else  // there is no mixed form, but a * b = a * (b - 128) - a * -128
    return int(u32(dot4<s8, s8>(a, b ^ signs, sum)) - u32(dot4<s8, s8>(a, signs, 0)));
}

// A plain load and store, so there is nothing to wait for.
template <int bytes> ESTOC_DEVICE void cp_async(SharedAddress to, const void* from, u32 valid_bytes = bytes) {
  static_assert(bytes == 4 || bytes == 8 || bytes == 16);
  using Chunk = detail::Vector<u8, bytes>;
  store_shared(to, load_if(valid_bytes == bytes, static_cast<const Chunk*>(from)));
  if (valid_bytes == bytes) return;
#pragma clang loop unroll(disable) vectorize(disable)
  for (u32 i = 0; i < valid_bytes; ++i) store_shared(to + i, static_cast<const u8*>(from)[i]);
}
ESTOC_DEVICE void cp_async_commit() {}
template <int pending> ESTOC_DEVICE void cp_async_wait() {}

// Launches on one stream never overlap.
ESTOC_DEVICE void wait_for_previous_kernel() {}
ESTOC_DEVICE void let_next_kernel_start() {}

}  // namespace estoc::arch
