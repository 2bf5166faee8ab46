// The instructions that AMD GPUs lack. They are declared so that portable code parses; a call that survives dead-code
// elimination is a compile error.
#pragma once

#include <estoc/arch/types.hpp>

#define ESTOC_ABSENT __attribute__((device, error("AMD GPUs do not have this instruction")))

namespace estoc::arch {

inline constexpr bool has_wgmma = false;

ESTOC_ABSENT void barrier_sync(u32 id, u32 threads);
ESTOC_ABSENT void barrier_arrive(u32 id, u32 threads);
template <bool transpose = false, int count> ESTOC_ABSENT void ldmatrix(u32 (&to)[count], SharedAddress row);
template <bool transpose = false, int count> ESTOC_ABSENT void stmatrix(SharedAddress row, const u32 (&from)[count]);
template <class T> ESTOC_ABSENT void mma_m16n8k16(float (&d)[4], const u32 (&a)[4], const u32 (&b)[2]);

ESTOC_ABSENT bool elect_one();
template <int count> ESTOC_ABSENT void release_registers();
template <int count> ESTOC_ABSENT void acquire_registers();

ESTOC_ABSENT u32 cluster_rank();
template <bool relaxed = false> ESTOC_ABSENT void cluster_arrive();
ESTOC_ABSENT void cluster_wait();
ESTOC_ABSENT void fence_release_shared();
ESTOC_ABSENT SharedAddress in_block(SharedAddress address, u32 rank);
template <class T> ESTOC_ABSENT T load_remote(SharedAddress from);
template <class T> ESTOC_ABSENT void store_remote(SharedAddress to, T value);
ESTOC_ABSENT void store_remote_async(SharedAddress to, const float (&values)[4], SharedAddress barrier);

ESTOC_ABSENT void mbarrier_init(SharedAddress barrier, u32 arrivals);
ESTOC_ABSENT void fence_mbarrier_init();
ESTOC_ABSENT void mbarrier_arrive(SharedAddress barrier);
ESTOC_ABSENT void mbarrier_arrive_remote(SharedAddress barrier);
ESTOC_ABSENT void mbarrier_arrive_expect(SharedAddress barrier, u32 bytes);
ESTOC_ABSENT void cp_async_arrive(SharedAddress barrier);
ESTOC_ABSENT void mbarrier_wait(SharedAddress barrier, u32 parity);
ESTOC_ABSENT void mbarrier_wait_cluster(SharedAddress barrier, u32 parity);

ESTOC_ABSENT void fence_async_shared();
ESTOC_ABSENT void prefetch_tensor_map(const TensorMap& map);
template <int rank>
ESTOC_ABSENT void tma_load(SharedAddress to, const TensorMap& map, const int (&at)[rank], SharedAddress barrier,
                           L2Hint /*hint*/ = L2Hint::normal);
template <int rank>
ESTOC_ABSENT void tma_load_multicast(SharedAddress to, const TensorMap& map, const int (&at)[rank],
                                     SharedAddress barrier, u16 blocks);
template <int axes>
ESTOC_ABSENT void tma_load_im2col(SharedAddress to, const TensorMap& map, const int (&at)[axes + 2],
                                  const int (&offsets)[axes], SharedAddress barrier);
template <int rank>
ESTOC_ABSENT void tma_store(const TensorMap& map, const int (&at)[rank], SharedAddress from,
                            L2Hint /*hint*/ = L2Hint::normal);
template <int rank>
ESTOC_ABSENT void tma_reduce_add(const TensorMap& map, const int (&at)[rank], SharedAddress from, L2Hint hint);
ESTOC_ABSENT void tma_store_commit();
template <int pending> ESTOC_ABSENT void tma_store_wait_read();
template <int pending> ESTOC_ABSENT void tma_store_wait();

template <class A, Major a_major = Major::k, Major b_major = Major::k, class B = A, class Sum, int count>
ESTOC_ABSENT void wgmma(Sum (&d)[count], u64 a_descriptor, u64 b_descriptor, bool accumulate);
template <class T = tf32, Major b_major = Major::k, int count>
ESTOC_ABSENT void wgmma(float (&d)[count], const Register<T> (&a)[4], u64 b_descriptor, bool accumulate);
template <class A, Major b_major = Major::k, class B = A, class Sum, int count>
ESTOC_ABSENT void wgmma_sparse(Sum (&d)[count], u64 a_descriptor, const u32& metadata, u64 b_descriptor,
                               bool accumulate);
ESTOC_ABSENT void wgmma_fence();
ESTOC_ABSENT void wgmma_commit();
template <int pending> ESTOC_ABSENT void wgmma_wait();
template <int count, class Sum> ESTOC_ABSENT void wgmma_pin(Sum (&d)[count]);

}  // namespace estoc::arch

#undef ESTOC_ABSENT
