// Hopper's instructions, except wgmma.
#pragma once

#include <estoc/arch/types.hpp>

namespace estoc::arch {

// True in one lane of the warp, always the same one.
ESTOC_DEVICE bool elect_one() {
  u32 chosen = 0;
  asm volatile("{.reg .pred p; elect.sync _|p, -1; selp.b32 %0, 1, 0, p;}" : "=r"(chosen));
  return chosen != 0;
}

// setmaxnreg: a warpgroup gives registers back, or waits for more. Needs __launch_bounds__(threads, 1).
template <int count> ESTOC_DEVICE void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}
template <int count> ESTOC_DEVICE void acquire_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}

// A kernel with a programmatic dependent launch must wait before it touches global memory. Before Hopper every launch
// waits anyway. The compiler hoists read-only loads (__ldg, const __restrict__) above a plain wait, but not above a
// possible exit, so the wait has an exit that is never taken. Kernels compiled at run time have no such loads, and omit
// it.
ESTOC_DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900 && defined(ESTOC_NO_READ_ONLY_LOADS)
  asm volatile("griddepcontrol.wait;" ::: "memory");
#elif __CUDA_ARCH__ >= 900
  asm volatile("{.reg .pred p; .reg .b32 n; griddepcontrol.wait; mov.u32 n, %nsmid; setp.eq.u32 p, n, 0; @p exit;}" ::
                   : "memory");
#endif
}
ESTOC_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The reverse of ldmatrix.
template <bool transpose = false, int count> ESTOC_DEVICE void stmatrix(SharedAddress row, const u32 (&from)[count]) {
  static_assert(count == 1 || count == 2 || count == 4);
#define ESTOC_STMATRIX(trans)                                                                                          \
  if constexpr (count == 1)                                                                                            \
    asm volatile("stmatrix.sync.aligned.m8n8.x1" trans ".shared.b16 [%0], {%1};" ::"r"(row), "r"(from[0]) : "memory"); \
  else if constexpr (count == 2)                                                                                       \
    asm volatile("stmatrix.sync.aligned.m8n8.x2" trans ".shared.b16 [%0], {%1, %2};" ::"r"(row), "r"(from[0]),         \
                 "r"(from[1])                                                                                          \
                 : "memory");                                                                                          \
  else                                                                                                                 \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" trans ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(from[0]), \
                 "r"(from[1]), "r"(from[2]), "r"(from[3])                                                              \
                 : "memory");
  if constexpr (transpose) {
    ESTOC_STMATRIX(".trans")
  } else {
    ESTOC_STMATRIX("")
  }
#undef ESTOC_STMATRIX
}

// ---- Clusters

ESTOC_DEVICE u32 cluster_rank() {
  u32 rank = 0;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// The relaxed form orders no memory access; after fence_mbarrier_init it is enough to publish barriers.
template <bool relaxed = false> ESTOC_DEVICE void cluster_arrive() {
  if constexpr (relaxed)
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  else
    asm volatile("barrier.cluster.arrive;" ::: "memory");
}
ESTOC_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// PTX can restrict a cluster's fence to shared memory, which is much cheaper, from CUDA 12.8 on.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define ESTOC_RELEASE_SHARED "fence.release.sync_restrict::shared::cta.cluster;"
#define ESTOC_WAIT_ORDER "relaxed"
#define ESTOC_ACQUIRE_SHARED "fence.acquire.sync_restrict::shared::cluster.cluster;"
#else
#define ESTOC_RELEASE_SHARED "fence.acq_rel.cluster;"
#define ESTOC_WAIT_ORDER "acquire"
#define ESTOC_ACQUIRE_SHARED ""
#endif
// Before a relaxed cluster_arrive, this orders the thread's accesses to its block's shared memory before the peers'
// later accesses.
ESTOC_DEVICE void fence_release_shared() { asm volatile(ESTOC_RELEASE_SHARED ::: "memory"); }

// mapa: the same offset in another block of the cluster, as the functions named "remote" take it.
ESTOC_DEVICE SharedAddress in_block(SharedAddress address, u32 rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// For 32-bit values.
template <class T> ESTOC_DEVICE T load_remote(SharedAddress from) {
  u32 word = 0;
  asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(word) : "r"(from) : "memory");
  return detail::reinterpret_bits<T>(word);
}
template <class T> ESTOC_DEVICE void store_remote(SharedAddress to, T value) {
  asm volatile("st.shared::cluster.u32 [%0], %1;" ::"r"(to), "r"(detail::reinterpret_bits<u32>(value)) : "memory");
}

// Starts a store of 16 bytes, which are counted on a barrier in the same block as `to`.
ESTOC_DEVICE void store_remote_async(SharedAddress to, const float (&values)[4], SharedAddress barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
      "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]), "r"(barrier)
      : "memory");
}

// ---- mbarriers: 8 bytes each. A phase completes when all its arrivals and its expected bytes are in.

ESTOC_DEVICE void mbarrier_init(SharedAddress barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}
ESTOC_DEVICE void fence_mbarrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

ESTOC_DEVICE void mbarrier_arrive(SharedAddress barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}
ESTOC_DEVICE void mbarrier_arrive_remote(SharedAddress barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}
ESTOC_DEVICE void mbarrier_arrive_expect(SharedAddress barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// Arrives once all the cp.async that this thread has started have landed. The barrier's count must include that.
ESTOC_DEVICE void cp_async_arrive(SharedAddress barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// Waits until the phase of this parity has ended. On a new barrier, parity 1 passes at once.
// The spin has no time-out, since a trap inside it makes large tiles spill; the emulator reports deadlocks.
ESTOC_DEVICE void mbarrier_wait(SharedAddress barrier, u32 parity) {
  u32 done = 0;
  while (done == 0)  // NOLINT(bugprone-infinite-loop): the instruction sets it
    asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
                 : "=r"(done)
                 : "r"(barrier), "r"(parity)
                 : "memory");
}

// The same, for a phase that publishes what other blocks have stored in this block's shared memory.
ESTOC_DEVICE void mbarrier_wait_cluster(SharedAddress barrier, u32 parity) {
  u32 done = 0;
  while (done == 0)  // NOLINT(bugprone-infinite-loop): the instruction sets it
    asm volatile("{.reg .pred p; mbarrier.try_wait.parity." ESTOC_WAIT_ORDER
                 ".cluster.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
                 : "=r"(done)
                 : "r"(barrier), "r"(parity)
                 : "memory");
  asm volatile(ESTOC_ACQUIRE_SHARED ::: "memory");
}
#undef ESTOC_ACQUIRE_SHARED
#undef ESTOC_WAIT_ORDER
#undef ESTOC_RELEASE_SHARED

// ---- TMA. Coordinates go innermost first.

// Makes this thread's ordinary writes to shared memory visible to TMA and wgmma.
ESTOC_DEVICE void fence_async_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

ESTOC_DEVICE void prefetch_tensor_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

// Operands 0 to 4 are the coordinates, of which the text uses the first `rank`.
#define ESTOC_TMA_RANK(n, coordinates, kind, before, after, ...)                                                  \
  if constexpr (rank == (n))                                                                                      \
    asm volatile("cp." kind "async.bulk.tensor." #n "d" before coordinates after ::"r"(at[0]), "r"(at[1 % rank]), \
                 "r"(at[2 % rank]), "r"(at[3 % rank]), "r"(at[4 % rank]), __VA_ARGS__                             \
                 : "memory");
#define ESTOC_TMA(...)                               \
  static_assert(rank >= 1 && rank <= 5);             \
  ESTOC_TMA_RANK(1, "{%0}", __VA_ARGS__)             \
  ESTOC_TMA_RANK(2, "{%0, %1}", __VA_ARGS__)         \
  ESTOC_TMA_RANK(3, "{%0, %1, %2}", __VA_ARGS__)     \
  ESTOC_TMA_RANK(4, "{%0, %1, %2, %3}", __VA_ARGS__) \
  ESTOC_TMA_RANK(5, "{%0, %1, %2, %3, %4}", __VA_ARGS__)

// Starts loading one box. All its bytes are counted on the barrier, including the zeros that stand for elements
// outside the tensor.
template <int rank>
ESTOC_DEVICE void tma_load(SharedAddress to, const TensorMap& map, const int (&at)[rank], SharedAddress barrier) {
  ESTOC_TMA("", ".shared::cluster.global.mbarrier::complete_tx::bytes [%5], [%6, ", "], [%7];", "r"(to), "l"(&map),
            "r"(barrier))
}

template <int rank>
ESTOC_DEVICE void tma_load(SharedAddress to, const TensorMap& map, const int (&at)[rank], SharedAddress barrier,
                           L2Hint hint) {
  ESTOC_TMA("", ".shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%5], [%6, ", "], [%7], %8;",
            "r"(to), "l"(&map), "r"(barrier), "l"(u64(hint)))
}

// The same, to the same offset and the same mbarrier in every block whose bit is set in `blocks`.
template <int rank>
ESTOC_DEVICE void tma_load_multicast(SharedAddress to, const TensorMap& map, const int (&at)[rank],
                                     SharedAddress barrier, u16 blocks) {
  ESTOC_TMA("", ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%5], [%6, ", "], [%7], %8;",
            "r"(to), "l"(&map), "r"(barrier), "h"(blocks))
}

// Starts loading the pixels of an im2col map's walk from `at`, each displaced by `offsets` along W, H and perhaps D.
template <int axes>
ESTOC_DEVICE void tma_load_im2col(SharedAddress to, const TensorMap& map, const int (&at)[axes + 2],
                                  const int (&offsets)[axes], SharedAddress barrier) {
  static_assert(axes == 2 || axes == 3);
#define ESTOC_IM2COL(rank, operands)                                                                                  \
  asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes" operands    \
               :                                                                                                      \
               : "r"(to), "l"(&map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[axes + 1]), \
                 "h"(u16(offsets[0])), "h"(u16(offsets[1])), "h"(u16(offsets[axes - 1]))                              \
               : "memory")
  if constexpr (axes == 2)
    ESTOC_IM2COL("4d", " [%0], [%1, {%3, %4, %5, %6}], [%2], {%8, %9};");
  else
    ESTOC_IM2COL("5d", " [%0], [%1, {%3, %4, %5, %6, %7}], [%2], {%8, %9, %10};");
#undef ESTOC_IM2COL
}

// Starts storing one box. It is clipped to the tensor in units of 16 bytes, so a row that ends inside one is overrun.
template <int rank> ESTOC_DEVICE void tma_store(const TensorMap& map, const int (&at)[rank], SharedAddress from) {
  ESTOC_TMA("", ".global.shared::cta.bulk_group [%5, ", "], [%6];", "l"(&map), "r"(from))
}

template <int rank>
ESTOC_DEVICE void tma_store(const TensorMap& map, const int (&at)[rank], SharedAddress from, L2Hint hint) {
  ESTOC_TMA("", ".global.shared::cta.bulk_group.L2::cache_hint [%5, ", "], [%6], %7;", "l"(&map), "r"(from),
            "l"(u64(hint)));
}

// A store that adds the box to the floats in global memory, as an f32 addition does, subnormals included.
template <int rank>
ESTOC_DEVICE void tma_reduce_add(const TensorMap& map, const int (&at)[rank], SharedAddress from, L2Hint hint) {
  ESTOC_TMA("reduce.", ".global.shared::cta.add.bulk_group.L2::cache_hint [%5, ", "], [%6], %7;", "l"(&map), "r"(from),
            "l"(u64(hint)));
}
#undef ESTOC_TMA
#undef ESTOC_TMA_RANK

ESTOC_DEVICE void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until all but `pending` of this thread's commit groups have read their shared memory.
template <int pending> ESTOC_DEVICE void tma_store_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}
// The same, until they have also written global memory.
template <int pending> ESTOC_DEVICE void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group %0;" ::"n"(pending) : "memory");
}

}  // namespace estoc::arch
