// arch/sm90.hpp and arch/wgmma.hpp on the emulator; those files document the instructions.
#pragma once

#include <estoc/arch/emulated/sm80.hpp>

namespace estoc::detail::emulated {

inline void hopper_only(const char* instruction) { execute(&ThreadUnit::require_hopper, instruction); }

template <int count> void set_registers() {
  static_assert(count >= 24 && count <= 256 && count % 8 == 0, "setmaxnreg takes 24 to 256 in steps of 8");
  hopper_only("setmaxnreg");
  execute(&WarpUnit::sync, "setmaxnreg");
}

}  // namespace estoc::detail::emulated

namespace estoc::arch {

inline bool elect_one() {
  emu::hopper_only("elect");
  execute(&emu::WarpUnit::sync, "elect_one");
  const emu::ThreadInfo info = execute(&emu::ThreadUnit::thread_info);
  return (info.thread.x + info.block_size.x * (info.thread.y + info.block_size.y * info.thread.z)) % warp_size == 0;
}

template <int count> void release_registers() { emu::set_registers<count>(); }
template <int count> void acquire_registers() { emu::set_registers<count>(); }

inline void wait_for_previous_kernel() { execute(&emu::MemoryUnit::wait_for_previous_kernel); }
inline void let_next_kernel_start() {}

template <bool transpose = false, int count> void stmatrix(SharedAddress row, const u32 (&from)[count]) {
  static_assert(count == 1 || count == 2 || count == 4);
  emu::hopper_only("stmatrix");
  execute(&emu::WarpUnit::move_matrices, emu::Access::write, row, const_cast<u32*>(from), count, transpose);
}

inline u32 cluster_rank() {
  emu::hopper_only("cluster_rank");
  return execute(&emu::ThreadUnit::thread_info).cluster_rank;
}
template <bool relaxed = false> void cluster_arrive() { execute(&emu::BarrierUnit::cluster_arrive); }
inline void cluster_wait() { execute(&emu::BarrierUnit::cluster_wait); }
inline void fence_release_shared() { emu::hopper_only("a fence of the cluster"); }

inline SharedAddress in_block(SharedAddress address, u32 rank) {
  return execute(&emu::MemoryUnit::in_block, address, rank);
}
template <class T> T load_remote(SharedAddress from) {
  static_assert(sizeof(T) == 4);
  return emu::read_shared<T>(from, true);
}
template <class T> void store_remote(SharedAddress to, T value) {
  static_assert(sizeof(T) == 4);
  execute(&emu::MemoryUnit::access_shared, to, &value, 4U, emu::Access::write, true);
}
inline void store_remote_async(SharedAddress to, const float (&values)[4], SharedAddress barrier) {
  execute(&emu::TmaUnit::store_remote, to, +values, barrier);
}

inline void mbarrier_init(SharedAddress barrier, u32 arrivals) { execute(&emu::MbarrierUnit::init, barrier, arrivals); }
inline void fence_mbarrier_init() { emu::hopper_only("fence.mbarrier_init"); }
inline void mbarrier_arrive(SharedAddress barrier) { execute(&emu::MbarrierUnit::arrive, barrier, 0U, false); }
inline void mbarrier_arrive_remote(SharedAddress barrier) { execute(&emu::MbarrierUnit::arrive, barrier, 0U, true); }
inline void mbarrier_arrive_expect(SharedAddress barrier, u32 bytes) {
  execute(&emu::MbarrierUnit::arrive, barrier, bytes, false);
}
inline void cp_async_arrive(SharedAddress barrier) { execute(&emu::CpAsyncUnit::arrive, barrier); }
inline void mbarrier_wait(SharedAddress barrier, u32 parity) { execute(&emu::MbarrierUnit::wait, barrier, parity); }
inline void mbarrier_wait_cluster(SharedAddress barrier, u32 parity) { mbarrier_wait(barrier, parity); }

inline void fence_async_shared() { execute(&emu::MemoryUnit::fence_async_shared); }
inline void prefetch_tensor_map(const TensorMap& /*map*/) { emu::hopper_only("prefetch.tensormap"); }

template <int rank>
void tma_load(SharedAddress to, const TensorMap& map, const int (&at)[rank], SharedAddress barrier,
              L2Hint /*hint*/ = L2Hint::normal) {
  execute(&emu::TmaUnit::load, to, emu::Box{&map, at, rank}, barrier, false, 0U);
}
template <int rank>
void tma_load_multicast(SharedAddress to, const TensorMap& map, const int (&at)[rank], SharedAddress barrier,
                        u16 blocks) {
  execute(&emu::TmaUnit::load, to, emu::Box{&map, at, rank}, barrier, true, u32(blocks));
}
template <int axes>
void tma_load_im2col(SharedAddress to, const TensorMap& map, const int (&at)[axes + 2], const int (&offsets)[axes],
                     SharedAddress barrier) {
  execute(&emu::TmaUnit::load, to, emu::Box{&map, at, axes + 2, offsets}, barrier, false, 0U);
}
template <int rank>
void tma_store(const TensorMap& map, const int (&at)[rank], SharedAddress from, L2Hint /*hint*/ = L2Hint::normal) {
  execute(&emu::TmaUnit::store, emu::Box{&map, at, rank}, from, false);
}
template <int rank>
void tma_reduce_add(const TensorMap& map, const int (&at)[rank], SharedAddress from, L2Hint /*hint*/) {
  execute(&emu::TmaUnit::store, emu::Box{&map, at, rank}, from, true);
}
inline void tma_store_commit() { execute(&emu::TmaUnit::commit); }
template <int pending> void tma_store_wait_read() { execute(&emu::TmaUnit::wait, pending, emu::StoreWait::read); }
template <int pending> void tma_store_wait() { execute(&emu::TmaUnit::wait, pending, emu::StoreWait::written); }

constexpr bool has_wgmma = !is_amd(target);

template <class A, Major a_major = Major::k, Major b_major = Major::k, class B = A, class Sum, int count>
void wgmma(Sum (&d)[count], u64 a_descriptor, u64 b_descriptor, bool accumulate) {
  detail::require_wgmma<A, B, Sum, a_major, b_major, 2 * count>();
  execute(
      &emu::WgmmaUnit::multiply,
      emu::WgmmaOperands{dtype_of<A>, dtype_of<B>, a_major, b_major, 2 * count, a_descriptor, b_descriptor, accumulate},
      +d, nullptr);
}
template <class A, Major b_major = Major::k, class B = A, class Sum, int count>
void wgmma_sparse(Sum (&d)[count], u64 a_descriptor, const u32& metadata, u64 b_descriptor, bool accumulate) {
  static_assert(bits_of<A> <= 16);
  detail::require_wgmma<A, B, Sum, Major::k, b_major, 2 * count>();
  execute(&emu::WgmmaUnit::multiply,
          emu::WgmmaOperands{dtype_of<A>, dtype_of<B>, Major::k, b_major, 2 * count, a_descriptor, b_descriptor,
                             accumulate, false, true},
          +d, &metadata);
}
template <class A = tf32, Major b_major = Major::k, class B = A, class Sum, int count>
void wgmma(Sum (&d)[count], const Register<A> (&a)[4], u64 b_descriptor, bool accumulate) {
  detail::require_wgmma<A, B, Sum, Major::k, b_major, 2 * count>();
  execute(&emu::WgmmaUnit::multiply,
          emu::WgmmaOperands{dtype_of<A>, dtype_of<B>, Major::k, b_major, 2 * count, 0, b_descriptor, accumulate, true},
          +d, +a);
}
inline void wgmma_fence() { execute(&emu::WgmmaUnit::fence); }
inline void wgmma_commit() { execute(&emu::WgmmaUnit::commit); }
template <int pending> void wgmma_wait() { execute(&emu::WgmmaUnit::wait, pending); }
template <int count, class Sum> void wgmma_pin(Sum (& /*d*/)[count]) {}
inline void wgmma_pin(u32& /*metadata*/) {}

}  // namespace estoc::arch
