// One small, correct kernel for each family of instructions, and the emulator's report on each way to break it.
#include <array>

#include "../helpers/kernel_support.hpp"

namespace estoc::test {
namespace {

enum class Bug {
  none,
  no_wait_for_load,
  stage_reused_early,
  wrong_phase,
  too_many_bytes,
  too_few_bytes,
  accumulator_read_early,
  fragment_written_early,
  wrong_swizzle,
  no_barrier_after_init,
  no_fence_before_store,
  buffer_reused_before_store,
  exit_during_store,
  no_barrier_before_read,
  no_barrier_before_overwrite,
  divergent_barrier,
  no_wait_for_cp_async,
  past_shared_by_address,
  past_shared_by_pointer,
  past_global,
  before_global,
  host_pointer,
  misaligned_global,
  misaligned_shared,
  divergent_shuffle,
  exit_before_peer_signals,
  exit_before_multicast_lands,
  past_variable,
  divergent_mma,
  misaligned_load,
  waits_for_later_block,
  no_wait_for_previous_kernel,
  only_another_thread_waits,
};

// Each of several thread orders must catch the bug on its own.
template <class Run> void expect_caught(Run run, Bug bug, std::initializer_list<const char*> phrases) {
  const EmulatorOptions before = emulator_options();
  for (int seed = 0; seed < 4; ++seed) {
    set_emulator_options({.seed = seed, .schedules = 1});
    EXPECT_TRUE(throws<KernelError>([&] { run(bug); }, phrases)) << "order " << seed;
  }
  set_emulator_options(before);
}

// For races, which only some thread orders expose: one of the default orders must catch it.
template <class Run> void expect_caught_by_default(Run run, Bug bug, std::initializer_list<const char*> phrases) {
  EXPECT_TRUE(throws<KernelError>([&] { run(bug); }, phrases));
}

// ---- TMA and wgmma: X * X^T for 64 rows, through one stage. Warp 4 loads, and warps 0 to 3 multiply.

constexpr int k_tiles = 3;
constexpr u32 stage_bytes = 64 * 128, result_bytes = 64 * 64 * 4;

__global__ void gram(const __grid_constant__ TensorMap x, const __grid_constant__ TensorMap result, Bug bug) {
  const SharedAddress stage = shared_start(), buffer = stage + stage_bytes, full = buffer + result_bytes,
                      empty = full + 8;
  if (threadIdx.x == 0) {
    mbarrier_init(full, 1);
    mbarrier_init(empty, 128);
  }
  if (bug != Bug::no_barrier_after_init) sync_block();

  if (threadIdx.x >= 128) {
    for (int k_tile = 0; k_tile < k_tiles && threadIdx.x == 128; ++k_tile) {
      mbarrier_wait(empty, (k_tile + 1) % 2);
      mbarrier_arrive_expect(full, bug == Bug::too_many_bytes  ? stage_bytes + 64
                                   : bug == Bug::too_few_bytes ? stage_bytes / 2
                                                               : stage_bytes);
      for (int half = 0; half < 2; ++half) tma_load(stage + half * stage_bytes / 2, x, {64 * k_tile, 32 * half}, full);
    }
    return;
  }

  float accumulators[32] = {};
  u32 zeros[4] = {};
  for (int k_tile = 0; k_tile < k_tiles; ++k_tile) {
    if (bug != Bug::no_wait_for_load || k_tile != 1) mbarrier_wait(full, bug == Bug::wrong_phase ? 0 : k_tile % 2);
    wgmma_fence();
    wgmma<f16>(accumulators, zeros, matrix_descriptor(stage, 16, 1024, Swizzle::bytes128), true);
    if (bug == Bug::fragment_written_early) zeros[2] = 1;
    for (u32 k = 0; k < 128; k += 32) {
      const u64 descriptor =
          matrix_descriptor(stage + k, 16, 1024, bug == Bug::wrong_swizzle ? Swizzle::bytes64 : Swizzle::bytes128);
      wgmma<f16>(accumulators, descriptor, descriptor, true);
    }
    wgmma_commit();
    if (bug == Bug::stage_reused_early) {
      mbarrier_arrive(empty);
      barrier_sync(1, 128);
      mbarrier_wait(full, (k_tile + 1) % 2);
    }
    if (bug != Bug::accumulator_read_early || k_tile + 1 < k_tiles) wgmma_wait<0>();
    mbarrier_arrive(empty);
    barrier_sync(1, 128);
  }

  for (u32 i = 0; i < 32; ++i)
    store_shared(buffer + (threadIdx.x / 32 * 16 + lane_index() / 4 + i / 2 % 2 * 8) * 256 +
                     (i / 4 * 8 + lane_index() % 4 * 2 + i % 2) * 4,
                 accumulators[i]);
  wgmma_wait<0>();
  if (bug != Bug::no_fence_before_store) fence_async_shared();
  barrier_sync(1, 128);
  if (threadIdx.x != 0) return;
  tma_store(result, {0, 0}, buffer);
  tma_store_commit();
  if (bug == Bug::buffer_reused_before_store) store_shared(buffer, 0.0F);
  if (bug != Bug::exit_during_store) tma_store_wait_read<0>();
}

void run_gram(Bug bug) {
  constexpr u64 length = u64{64} * k_tiles;
  const auto x = random_integers<f16>(64 * length, 1);
  const DeviceBuffer device_x(x);
  const DeviceBuffer<float> result(4096);
  launch<gram>({.block = {160}, .shared_bytes = stage_bytes + result_bytes + 16},
               make_tensor_map({device_x.data(), 2, 2, {length, 64}, {2 * length}, {64, 32}, Swizzle::bytes128}),
               make_tensor_map({result.data(), 4, 2, {64, 64}, {256}, {64, 64}, Swizzle::none}), bug);
  const auto expected = tabulate<float>(4096, [&](u32 i) {
    float sum = 0;
    for (u32 k = 0; k < length; ++k) sum += x[i / 64 * length + k] * x[i % 64 * length + k];
    return sum;
  });
  if (result.to_host() != expected) throw KernelError("the result is wrong");
}

TEST(PlantedBug, TheGramKernelIsRightWithoutOne) { EXPECT_NO_THROW(run_gram(Bug::none)); }

// A consumer that skips its wait reads a stage that is still loading if the producer is ahead. If the producer is
// behind, it deadlocks.
void expect_consumers_caught(Bug bug) {
  expect_caught(run_gram, bug, {"thread 128 of block 0"});
  const EmulatorOptions before = emulator_options();
  set_emulator_options({.seed = 1, .schedules = 1});
  EXPECT_TRUE(throws<KernelError>([&] { run_gram(bug); },
                                  {"through a wgmma while a TMA load from thread 128 of block 0 is still writing"}));
  set_emulator_options(before);
}

TEST(PlantedBug, MissingWaitOnALoad) { expect_consumers_caught(Bug::no_wait_for_load); }
TEST(PlantedBug, StageOverwrittenWhileInUse) {
  expect_caught(run_gram, Bug::stage_reused_early,
                {"thread 128 of block 0 overwrites shared offset 0", "a wgmma", "still reading"});
}
TEST(PlantedBug, WrongPhase) { expect_consumers_caught(Bug::wrong_phase); }
TEST(PlantedBug, ByteCountTooLarge) {
  expect_caught(run_gram, Bug::too_many_bytes,
                {"deadlock", "threads 0-127 of block 0: waiting for parity 0 of the mbarrier at shared offset 24576",
                 "0 of 1 arrivals and 64 bytes",
                 "thread 128 of block 0: waiting for parity 0 of the mbarrier at shared offset 24584",
                 "threads 129-159 of block 0: exited"});
}
TEST(PlantedBug, ByteCountTooSmall) {
  expect_caught(run_gram, Bug::too_few_bytes, {"a TMA load from thread 128 of block 0 is still writing"});
}
TEST(PlantedBug, WrongSwizzle) { expect_caught(run_gram, Bug::wrong_swizzle, {"wrong swizzle", "128-byte"}); }
TEST(PlantedBug, MbarrierUsedBeforeItsInit) {
  expect_caught_by_default(run_gram, Bug::no_barrier_after_init, {"not initialised"});
}
TEST(PlantedBug, NoProxyFence) {
  expect_caught(run_gram, Bug::no_fence_before_store, {"a TMA store", "no fence_async_shared"});
}
TEST(PlantedBug, BufferReusedBeforeItsStore) {
  expect_caught(run_gram, Bug::buffer_reused_before_store, {"a TMA store", "still reading"});
}
TEST(PlantedBug, ExitDuringAStore) {
  expect_caught(run_gram, Bug::exit_during_store, {"thread 0 of block 0", "when the block exits"});
}

TEST(PlantedBug, FragmentWrittenBeforeItsWait) {
  expect_caught(run_gram, Bug::fragment_written_early, {"wrote a fragment of A", "wgmma_wait"});
}

TEST(PlantedBug, AccumulatorReadBeforeItsWait) {
#if defined(ESTOC_CHECK_POINTERS)
  expect_caught(run_gram, Bug::accumulator_read_early, {"of block 0 reads an accumulator", "wgmma_wait"});
#else
  expect_caught(run_gram, Bug::accumulator_read_early, {"the result is wrong"});  // it reads NaN
#endif
}

// ---- Ordinary accesses: each block reverses two rows of 64 words, one after the other, through shared memory.

struct alignas(16) Quad {
  u32 words[4];
};

__global__ void reverse(u32* out, const u32* in, Bug bug) {
  const u32 thread = threadIdx.x;
  const bool culprit = blockIdx.x == 1 && thread == 63;
  auto* shared = static_cast<u32*>(shared_memory());
  for (u32 first = 128 * blockIdx.x; first < 128 * (blockIdx.x + 1); first += 64) {
    cp_async<4>(shared_start() + 4 * thread, in + first + thread);
    cp_async_commit();
    if (bug != Bug::no_wait_for_cp_async) cp_async_wait<0>();
    if (bug == Bug::divergent_barrier && thread < 32) barrier_sync(3, 64);
    sync_block();
    const u32 value = load_shared<u32>(shared_start() + 4 * (63 - thread));
    sync_block();
    store_shared(shared_start() + 4 * thread, value + 1);
    if (bug != Bug::no_barrier_before_read) sync_block();
    out[first + thread] = load_shared<u32>(shared_start() + 4 * (thread ^ 32));
    if (bug != Bug::no_barrier_before_overwrite) sync_block();
  }
  if (bug == Bug::divergent_shuffle && thread % 2 == 0) shuffle(thread, 0);
  sync_warp();
  if (!culprit) return;
  if (bug == Bug::past_shared_by_address) store_shared(shared_start() + 256, 0U);
  if (bug == Bug::misaligned_shared) store_shared(shared_start() + 8, Quad{});
  if (bug == Bug::past_shared_by_pointer) shared[thread + 1] = 0;
  if (bug == Bug::past_global) out[193 + thread] = 0;
  if (bug == Bug::before_global) out[0] = in[int(thread) - 64];
  if (bug == Bug::misaligned_global) reinterpret_cast<Quad*>(out + 2)->words[0] = 0;
}

void run_reverse(Bug bug) {
  const auto in = random_bits<u32>(256, 1);
  const DeviceBuffer device_in(in);
  const auto out = results_of<reverse>(256, {.grid = {2}, .block = {64}, .shared_bytes = 256},
                                       bug == Bug::host_pointer ? in.data() : device_in.data(), bug);
  if (out != tabulate(256, [&](u32 i) { return in[i ^ 31] + 1; })) throw KernelError("the result is wrong");
}

TEST(PlantedBug, TheReverseKernelIsRightWithoutOne) { EXPECT_NO_THROW(run_reverse(Bug::none)); }

TEST(PlantedBug, NoBarrierBeforeARead) {
  expect_caught_by_default(run_reverse, Bug::no_barrier_before_read, {"has a race", "missing barrier"});
}
TEST(PlantedBug, NoBarrierBeforeAnOverwrite) {
  expect_caught_by_default(run_reverse, Bug::no_barrier_before_overwrite, {"thread order"});
}
TEST(PlantedBug, NoWaitForCpAsync) {
  expect_caught(run_reverse, Bug::no_wait_for_cp_async, {"cp.async", "still writing"});
}
TEST(PlantedBug, DivergentBarrier) {
  expect_caught(run_reverse, Bug::divergent_barrier,
                {"deadlock", "threads 0-31", "named barrier 3, which 32 of 64", "threads 32-63", "the block barrier"});
}
TEST(PlantedBug, DivergentShuffle) {
  expect_caught(run_reverse, Bug::divergent_shuffle, {"a shuffle", "sync_warp", "together"});
}
TEST(PlantedBug, HostPointer) { expect_caught(run_reverse, Bug::host_pointer, {"cp.async", "outside any allocation"}); }
TEST(PlantedBug, WritePastSharedMemory) {
  expect_caught(run_reverse, Bug::past_shared_by_address,
                {"thread 63 of block 1", "4 bytes at offset 256 of a shared memory of 256 bytes"});
}
TEST(PlantedBug, MisalignedSharedStore) {
  expect_caught(run_reverse, Bug::misaligned_shared, {"thread 63 of block 1", "misaligned", "16"});
}

// In a build with a real sanitizer, the sanitizer reports these in place of the emulator.
void expect_pointer_fault(Bug bug, [[maybe_unused]] std::initializer_list<const char*> phrases,
                          [[maybe_unused]] const char* sanitizer) {
#if defined(ESTOC_CHECK_POINTERS)
  expect_caught(run_reverse, bug, phrases);
#else
  EXPECT_DEATH(run_reverse(bug), sanitizer);
#endif
}

TEST(PlantedBug, PointerPastSharedMemory) {
  expect_pointer_fault(Bug::past_shared_by_pointer,
                       {"thread 63 of block 1 writes 4 bytes", "offset 256 of its shared memory of 256"},
                       "heap-buffer-overflow");
}
TEST(PlantedBug, WritePastGlobalMemory) {
  expect_pointer_fault(Bug::past_global,
                       {"thread 63 of block 1 writes 4 bytes", "offset 1024 of a global allocation of 1024"},
                       "heap-buffer-overflow");
}
TEST(PlantedBug, ReadBeforeGlobalMemory) {
  expect_pointer_fault(Bug::before_global, {"thread 63 of block 1 reads 4 bytes", "offset -4"}, "heap-buffer-overflow");
}
TEST(PlantedBug, MisalignedGlobalStore) {
  expect_pointer_fault(Bug::misaligned_global, {"thread 63 of block 1", "misaligned", "multiple of 16"},
                       "misaligned address");
}

// ---- Static variables, mma and spins: each block copies a word, multiplies, and hands over to the next.

__global__ void relay(u32* lock, Bug bug) {
  __shared__ u32 words[32];
  const u32 lane = threadIdx.x;
  cp_async<4>(shared_address(words) + 4 * (bug == Bug::past_variable ? lane + 1 : lane), lock + 1);
  cp_async_commit();
  if (bug != Bug::no_wait_for_cp_async) cp_async_wait<0>();
  const u32 word = load_acquire(words + lane);
  int accumulators[2] = {};
  if (bug == Bug::divergent_mma && lane == 7)
    mma<u8, u8, 8, 8, 16>(accumulators, {word}, {word});
  else
    mma<s8, s8, 8, 8, 16>(accumulators, {word}, {word});
  if (lane != 0) return;
  if (bug == Bug::misaligned_load) load_streaming(reinterpret_cast<const std::array<u32, 2>*>(lock + 1));
  while (load_acquire(lock) != (bug == Bug::waits_for_later_block ? (blockIdx.x + 1) % 3 : blockIdx.x)) spin_pause();
  atomic_add(lock, 1);
}

void run_relay(Bug bug) {
  const DeviceBuffer lock(std::vector<u32>(4));
  launch<relay>({.grid = {3}, .block = {32}}, lock.data(), bug);
}

TEST(PlantedBug, TheRelayKernelIsRightWithoutOne) { EXPECT_NO_THROW(run_relay(Bug::none)); }

TEST(PlantedBug, WritePastASharedVariable) {
  expect_caught(run_relay, Bug::past_variable, {"thread 31", "offset 128 of a __shared__ variable of 128 bytes"});
}
TEST(PlantedBug, NoWaitForACopyIntoASharedVariable) {
  expect_caught(run_relay, Bug::no_wait_for_cp_async, {"cp.async", "still writing"});
}
TEST(PlantedBug, DivergentMma) { expect_caught(run_relay, Bug::divergent_mma, {"another form of mma.sync"}); }
TEST(PlantedBug, MisalignedStreamingLoad) { expect_caught(run_relay, Bug::misaligned_load, {"multiple of 8"}); }
TEST(PlantedBug, EndlessSpin) {
  expect_caught(run_relay, Bug::waits_for_later_block, {"deadlock", "thread 0 of block 0: waiting for a write"});
}

// ---- Clusters: block 0 multicasts a box to both, and block 1 tells it when it has the box.

__global__ void share(const __grid_constant__ TensorMap map, Bug bug) {
  const SharedAddress full = make_mbarrier(shared_start() + 128, 1), done = make_mbarrier(shared_start() + 136, 1);
  mbarrier_arrive_expect(full, 128);
  sync_cluster();
  if (cluster_rank() == 0) tma_load_multicast(shared_start(), map, {0}, full, 0b11);
  if (cluster_rank() == 1 && bug == Bug::exit_before_multicast_lands) return;
  mbarrier_wait(full, 0);
  if (cluster_rank() == 1) mbarrier_arrive_remote(in_block(done, 0));
  if (cluster_rank() == 0 && bug != Bug::exit_before_peer_signals) mbarrier_wait(done, 0);
}

void run_share(Bug bug) {
  const DeviceBuffer values(random_bits<u32>(32, 1));
  launch<share>({.grid = {2}, .cluster = 2, .shared_bytes = 144},
                make_tensor_map({values.data(), 4, 1, {32}, {}, {32}, Swizzle::none}), bug);
}

TEST(PlantedBug, TheShareKernelIsRightWithoutOne) { EXPECT_NO_THROW(run_share(Bug::none)); }

TEST(PlantedBug, BlockExitsWhileAPeerStillSignalsIt) {
  expect_caught_by_default(run_share, Bug::exit_before_peer_signals,
                           {"thread 0 of block 1", "block 0, which has exited"});
}
TEST(PlantedBug, BlockExitsBeforeAMulticastLands) {
  expect_caught(run_share, Bug::exit_before_multicast_lands, {"block 1", "exit"});
}

// ---- Dependent launch: thread 0 waits on behalf of the block, and thread 32 then accesses global memory by one route.

enum class Route {
  load,
  store,
  variable,
  streaming,
  predicated,
  coherent,
  acquire,
  release,
  atomic,
  copy,
  box_load,
  box_store
};

u32 device_words[32];

__global__ void follow(const __grid_constant__ TensorMap map, u32* words, Route route, Bug bug) {
  static constexpr u32 constants[] = {3, 1, 2};
  prefetch_l2(words);
  prefetch_tensor_map(map);
  const SharedAddress tile = shared_start(), full = make_mbarrier(tile + 128, 1);
  const u32 index = constants[threadIdx.x % 3];
  if (threadIdx.x == 0 && bug != Bug::no_wait_for_previous_kernel) wait_for_previous_kernel();
  if (bug != Bug::only_another_thread_waits) sync_block();
  if (threadIdx.x != 32) return;
  u32* const word = words + index;
  switch (route) {
    case Route::load: return store_shared(tile, *word);
    case Route::store: *word = 1; return;
    case Route::variable: return store_shared(tile, load_coherent(device_words + index));
    case Route::streaming: return store_shared(tile, load_streaming(word));
    case Route::predicated: return store_shared(tile, load_if(true, word));
    case Route::coherent: return store_shared(tile, load_coherent(word));
    case Route::acquire: return store_shared(tile, load_acquire(word));
    case Route::release: return store_release(word, 1);
    case Route::atomic: return store_shared(tile, atomic_add(word, 1));
    case Route::copy:
      cp_async<4>(tile, word);
      cp_async_commit();
      return cp_async_wait<0>();
    case Route::box_load:
      mbarrier_arrive_expect(full, 128);
      tma_load(tile, map, {0}, full);
      return mbarrier_wait(full, 0);
    case Route::box_store:
      tma_store(map, {0}, tile);
      tma_store_commit();
      return tma_store_wait<0>();
  }
}

TEST(PlantedBug, GlobalMemoryBeforeTheWaitForThePreviousKernel) {
  for (int number = 0; number <= int(Route::box_store); ++number) {
    SCOPED_TRACE(number);
    const auto run = [route = Route(number)](Bug bug, bool dependent = true) {
      const DeviceBuffer words(random_bits<u32>(32, 1));
      launch<follow>({.block = {64}, .shared_bytes = 136, .dependent = dependent},
                     make_tensor_map({words.data(), 4, 1, {32}, {}, {32}, Swizzle::none}), words.data(), route, bug);
    };
    EXPECT_NO_THROW(run(Bug::none));
    EXPECT_NO_THROW(run(Bug::no_wait_for_previous_kernel, false));
#if !defined(ESTOC_CHECK_POINTERS)
    if (Route(number) <= Route::store) continue;
#endif
    for (const Bug bug : {Bug::no_wait_for_previous_kernel, Bug::only_another_thread_waits})
      expect_caught(run, bug, {"thread 32 of block 0", "global memory", "wait_for_previous_kernel must come first"});
  }
}

}  // namespace
}  // namespace estoc::test
