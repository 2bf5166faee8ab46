// Conformance: atomics, and blocks that signal each other through global memory.
#include "../helpers/kernel_support.hpp"

namespace estoc::test {
namespace {

// out[0] counts, and each thread marks the value that it drew.
__global__ void draw_tickets(u32* out) { out[1 + (atomic_add(out, 3) - unwritten) / 3] = 1; }

TEST(Atomics, EachThreadDrawsAnotherTicket) {
  EXPECT_EQ(results_of<draw_tickets>(513, {.grid = {4}, .block = {128}}),
            tabulate(513, [](u32 i) { return i == 0 ? unwritten + 3 * 512 : 1; }));
}

// Each block waits for the one before, and then appends its digit to every thread's number.
__global__ void append_in_block_order(u32* out, u32* lock) {
  if (threadIdx.x == 0)
    while (load_acquire(lock) != blockIdx.x) spin_pause();
  sync_block();
  out[threadIdx.x] = (blockIdx.x == 0 ? threadIdx.x : load_coherent(out + threadIdx.x)) * 10 + blockIdx.x;
  __threadfence();
  sync_block();
  if (threadIdx.x == 0) store_release(lock, blockIdx.x + 1);
}

TEST(Spin, BlocksWaitForEarlierOnes) {
  const DeviceBuffer lock(std::vector<u32>{0});
  EXPECT_EQ(results_of<append_in_block_order>(128, {.grid = {6}, .block = {128}}, lock.data()),
            tabulate(128, [](u32 i) { return i * 1000000 + 12345; }));
}

// Two warps increment alternately. In total they spin for longer than the emulator allows between two writes.
__global__ void count_alternately(u32* count) {
  for (u32 next = threadIdx.x / warp_size; next < 3000 && lane_index() == 0; next += 2) {
    while (load_acquire(count) != unwritten + next) spin_pause();
    store_release(count, unwritten + next + 1);
  }
}

TEST(Spin, WarpsWaitForEachOther) {
  EXPECT_EQ(results_of<count_alternately>(1, {.block = {2 * warp_size}})[0], unwritten + 3000);
}

}  // namespace
}  // namespace estoc::test
