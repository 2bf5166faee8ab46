// arch/sm80.hpp and arch/gfx9.hpp on the emulator; those files document the instructions.
#pragma once

#include <estoc/arch/emulated/machine.hpp>

namespace estoc::detail::emulated {

template <class T> T read_shared(SharedAddress from, bool remote) {
  T value;
  execute(&MemoryUnit::access_shared, from, &value, u32(sizeof(T)), Access::read, remote);
  return value;
}

template <class T> T load_word(const T* from) {
  static_assert(sizeof(T) <= 16 && (sizeof(T) & (sizeof(T) - 1)) == 0, "a load has 1, 2, 4, 8 or 16 bytes");
  execute(&MemoryUnit::check_word, from, u32(sizeof(T)), Access::read);
  return *from;
}

template <class T> T shuffle(Shuffle mode, T value, u32 operand) {
  return reinterpret_bits<T>(execute(&WarpUnit::shuffle, mode, reinterpret_bits<u32>(value), operand));
}

}  // namespace estoc::detail::emulated

namespace estoc::arch {

namespace emu = detail::emulated;

inline void* shared_memory() { return execute(&emu::MemoryUnit::shared_memory); }
inline SharedAddress shared_address(const void* pointer) { return execute(&emu::MemoryUnit::shared_address, pointer); }

template <class T> T load_shared(SharedAddress from) { return emu::read_shared<T>(from, false); }
template <class T> void store_shared(SharedAddress to, T value) {
  execute(&emu::MemoryUnit::access_shared, to, &value, u32(sizeof(T)), emu::Access::write, false);
}

template <class T> T load_if(bool condition, const T* from) { return condition ? emu::load_word(from) : T{}; }
template <class T> void store_if(bool condition, T* to, T value) {
  if (!condition) return;
  execute(&emu::MemoryUnit::check_word, to, u32(sizeof(T)), emu::Access::write);
  *to = value;
}
template <class T> T load_streaming(const T* from) { return emu::load_word(from); }
template <class T> T load_coherent(const T* from) { return emu::load_word(from); }

// Threads run one at a time, so every access is atomic and in order.
inline u32 load_acquire(const u32* from) { return emu::load_word(from); }
inline void store_release(u32* to, u32 value) { store_if(true, to, value); }
inline u32 atomic_add(u32* at, u32 value) {
  const u32 before = load_acquire(at);
  store_release(at, before + value);
  return before;
}
inline void fence_device() {}
template <class T> void forget(T* at) { store_if(true, at, T{}); }
inline void spin_pause() { execute(&emu::SpinUnit::pause); }

inline void prefetch_l2(const void* /*pointer*/) {}

inline void trap(const char* reason) { execute(&emu::ThreadUnit::trap, reason); }

inline void sync_warp() { execute(&emu::WarpUnit::sync, "sync_warp"); }
inline void sync_block() { execute(&emu::BarrierUnit::named_barrier, 0U, 0U, true); }
inline void barrier_sync(u32 id, u32 threads) { execute(&emu::BarrierUnit::named_barrier, id, threads, true); }
inline void barrier_arrive(u32 id, u32 threads) { execute(&emu::BarrierUnit::named_barrier, id, threads, false); }

template <class T> T shuffle(T value, u32 lane) { return emu::shuffle(emu::Shuffle::index, value, lane); }
template <class T> T shuffle_xor(T value, u32 mask) { return emu::shuffle(emu::Shuffle::butterfly, value, mask); }
template <class T> T shuffle_up(T value, u32 delta) { return emu::shuffle(emu::Shuffle::up, value, delta); }
template <class T> T shuffle_down(T value, u32 delta) { return emu::shuffle(emu::Shuffle::down, value, delta); }
inline bool any_lane(bool condition) { return execute(&emu::WarpUnit::any_lane, condition); }

template <class T> u32 pack(float low, float high) { return detail::converted_pair<T>(low, high); }
template <class T> float widen(T value) { return float(value); }
inline tf32 round_to_tf32(float value) { return target == Target::sm90 ? tf32(value) : detail::round_half_away(value); }

template <class A, class B> int dot4(u32 a, u32 b, int sum) {
  static_assert(detail::is_byte<A> && detail::is_byte<B>);
  for (int shift = 0; shift < 32; shift += 8) sum = int(u32(sum) + u32(A(a >> shift) * B(b >> shift)));
  return sum;
}

template <bool transpose = false, int count> void ldmatrix(u32 (&to)[count], SharedAddress row) {
  static_assert(count == 1 || count == 2 || count == 4);
  execute(&emu::WarpUnit::move_matrices, emu::Access::read, row, +to, count, transpose);
}

template <int bytes> void cp_async(SharedAddress to, const void* from, u32 valid_bytes = bytes) {
  static_assert(bytes == 4 || bytes == 8 || bytes == 16);
  execute(&emu::CpAsyncUnit::copy, to, from, u32(bytes), valid_bytes);
}
inline void cp_async_commit() { execute(&emu::CpAsyncUnit::commit); }
template <int pending> void cp_async_wait() { execute(&emu::CpAsyncUnit::wait, pending); }

template <class A, class B, int m, int n, int k, Combine combine = Combine::multiply_add, class Sum>
void mma(Sum (&d)[m * n / warp_size], const Register<A> (&a)[operand_registers<A, m, k>],
         const Register<B> (&b)[operand_registers<B, n, k>]) {
  if constexpr (detail::require_mma<A, B, Sum, m, n, k, combine>())
    execute(&emu::WarpUnit::mma, MmaSpec{dtype_of<A>, dtype_of<B>, dtype_of<Sum>, m, n, k, combine}, +d, +a, +b);
}

template <class T> void mma_m16n8k16(float (&d)[4], const u32 (&a)[4], const u32 (&b)[2]) {
  mma<T, T, 16, 8, 16>(d, a, b);
}

}  // namespace estoc::arch
