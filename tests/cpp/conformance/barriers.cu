// The conformance suite runs on a Hopper GPU and on the emulator. Both must give, bit for bit, what the host works
// out from the PTX ISA's description of each instruction. This file: indices, and barriers within a block.
#include "../helpers/kernel_support.hpp"

namespace estoc::test {
namespace {

__global__ void write_indices(u32* out) {
  const u32 thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  const u32 block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  out[block * 30 + thread] = gridDim.z * 1000000 + blockDim.z * 100000 + block * 30 + thread;
}

TEST(Launch, IndicesCoverThreeDimensions) {
  EXPECT_EQ(results_of<write_indices>(720, {.grid = {4, 3, 2}, .block = {5, 2, 3}}),
            tabulate(720, [](u32 i) { return 2300000 + i; }));
}

__global__ void add_one(u32* values) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  prefetch_l2(values + threadIdx.x);
  values[threadIdx.x] += 1;
}

TEST(Launch, DependentLaunchesWaitForEachOther) {
  const DeviceBuffer values(tabulate(64, [](u32 i) { return i; }));
  for (int i = 0; i < 20; ++i) launch<add_one>({.block = {64}, .dependent = true}, values.data());
  EXPECT_EQ(values.to_host(), tabulate(64, [](u32 i) { return i + 20; }));
}

__global__ void __launch_bounds__(384, 1) trade_registers(u32* out) {
  if (warp_index() < 4) {
    release_registers<40>();
    out[threadIdx.x] = 40;
  } else {
    acquire_registers<232>();
    out[threadIdx.x] = 232;
  }
}

TEST(Launch, WarpgroupsTradeRegisters) {
  EXPECT_EQ(results_of<trade_registers>(384, {.block = {384}}),
            tabulate(384, [](u32 i) { return i < 128 ? 40 : 232; }));
}

// One warp copies, and another reads what it copied as soon as the barrier's phase is complete.
__global__ void arrive_after_copies(u32* out, const u32* from) {
  const SharedAddress barrier = shared_start() + 8 * warp_size;
  if (threadIdx.x == 0) mbarrier_init(barrier, warp_size);
  sync_block();
  if (warp_index() == 0) {
    for (u32 i = lane_index(); i < 2 * warp_size; i += warp_size) cp_async<4>(shared_start() + 4 * i, from + i);
    cp_async_arrive(barrier);
    cp_async_commit();
    cp_async_wait<0>();
  } else {
    mbarrier_wait(barrier, 0);
    for (u32 i = lane_index(); i < 2 * warp_size; i += warp_size)
      out[i] = load_shared<u32>(shared_start() + 4 * (63 - i));
  }
}

TEST(Mbarrier, CopiesArriveWhenTheyHaveLanded) {
  const DeviceBuffer from(tabulate(64, [](u32 i) { return 3 * i + 1; }));
  EXPECT_EQ(results_of<arrive_after_copies>(64, {.block = {64}, .shared_bytes = 264}, from.data()),
            tabulate(64, [](u32 i) { return 3 * (63 - i) + 1; }));
}

// The last warp leaves first, and the barrier does not wait for it.
__global__ void reverse_through_shared(u32* out) {
  if (threadIdx.x >= 96) return;
  static_cast<u32*>(shared_memory())[threadIdx.x] = threadIdx.x * 3;
  __syncthreads();
  out[threadIdx.x] = load_shared<u32>(shared_start() + 4 * (95 - threadIdx.x)) + shared_start() % 1024;
}

TEST(Barrier, BlockOrdersSharedMemory) {
  EXPECT_EQ(results_of<reverse_through_shared>(96, {.block = {128}, .shared_bytes = 384}),
            tabulate(96, [](u32 i) { return (95 - i) * 3; }));
}

// Warp 0 hands warp 1 four values, one per round, while warp 2 takes no part.
__global__ void hand_over_by_named_barriers(u32* out) {
  const SharedAddress slot = shared_start() + 4 * lane_index();
  const u32 warp = warp_index();
  for (u32 round = 0; round < 4; ++round) {
    if (warp == 0) {
      store_shared(slot, 100 * round + lane_index());
      barrier_arrive(1, 64);
      barrier_sync(15, 64);
    } else if (warp == 1) {
      barrier_sync(1, 64);
      out[32 * round + lane_index()] = load_shared<u32>(slot);
      barrier_arrive(15, 64);
    }
  }
}

TEST(Barrier, NamedBarriersPairProducerAndConsumer) {
  EXPECT_EQ(results_of<hand_over_by_named_barriers>(128, {.block = {96}, .shared_bytes = 128}),
            tabulate(128, [](u32 i) { return i / 32 * 100 + i % 32; }));
}

__global__ void hand_over_by_mbarriers(u32* out) {
  const SharedAddress slot = shared_start() + 16 + 4 * lane_index();
  const SharedAddress full = make_mbarrier(shared_start(), 32), empty = make_mbarrier(shared_start() + 8, 32);
  for (u32 round = 0; round < 5; ++round) {
    if (threadIdx.x < 32) {
      mbarrier_wait(empty, (round + 1) % 2);  // passes at once in round 0
      store_shared(slot, 7 * round + lane_index());
      mbarrier_arrive(full);
    } else {
      mbarrier_wait(full, round % 2);
      out[32 * round + lane_index()] = load_shared<u32>(slot);
      mbarrier_arrive(empty);
    }
  }
}

TEST(Mbarrier, PhasesAlternate) {
  EXPECT_EQ(results_of<hand_over_by_mbarriers>(160, {.block = {64}, .shared_bytes = 144}),
            tabulate(160, [](u32 i) { return i / 32 * 7 + i % 32; }));
}

__global__ void elect_in_each_warp(u32* out) { out[threadIdx.x] = u32(elect_one()); }

TEST(Elect, ChoosesTheFirstLane) {
  EXPECT_EQ(results_of<elect_in_each_warp>(96, {.block = {96}}), tabulate(96, [](u32 i) { return i % 32 == 0; }));
}

}  // namespace
}  // namespace estoc::test
