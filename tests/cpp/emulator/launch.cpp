// What the emulator promises about launches, apart from single instructions.
#include <cstdlib>

#include "../helpers/kernel_support.hpp"

namespace estoc::test {
namespace {

__global__ void read_fresh_memory(u32* out, const u32* fresh) {
  out[2 * std::size_t{blockIdx.x}] = load_shared<u32>(shared_start());
  out[2 * blockIdx.x + 1] = *fresh;
  store_shared(shared_start(), 0U);
}

TEST(EmulatorLaunch, MemoryStartsPoisonedInEveryBlock) {
  const DeviceBuffer<u32> fresh(1);
  EXPECT_EQ(results_of<read_fresh_memory>(6, {.grid = {3}, .shared_bytes = 4}, fresh.data()), std::vector<u32>(6, ~0U));
}

template <class T> __global__ void read_fresh_variable(T* out) {
  __shared__ T values[4];
  out[blockIdx.x] = values[blockIdx.x];
  for (T& value : values) value = 0;
}

TEST(EmulatorLaunch, SharedVariablesStartPoisonedInEveryBlock) {
  EXPECT_EQ(results_of<read_fresh_variable<u32>>(3, {.grid = {3}}), std::vector<u32>(3, ~0U));
}

__global__ void address_a_variable() {
  __shared__ u32 word;
  store_shared(shared_address(&word), 0U);
}

TEST(EmulatorLaunch, SharedVariablesCountTowardsTheLimitAndNeedASingleBlock) {
  EXPECT_TRUE(throws<KernelError>([] { launch<address_a_variable>({.shared_bytes = 232448}); }, {"uses 232452 bytes"}));
  EXPECT_TRUE(throws<KernelError>([] { launch<address_a_variable>({.grid = {2}, .cluster = 2}); }, {"in a cluster"}));
}

__global__ void keep_own_rank(u32* out) {
  __shared__ u32 rank;
  rank = cluster_rank();
  sync_block();
  out[blockIdx.x] = rank;
}

TEST(EmulatorLaunch, BlocksOfAClusterDoNotSilentlyShareAVariable) {
  EXPECT_TRUE(throws<KernelError>([] { results_of<keep_own_rank>(2, {.grid = {2}, .cluster = 2}); }, {"in a cluster"}));
}

__device__ u32 launches_so_far = 0;

__global__ void count_launches(u32* out) { *out = ++launches_so_far; }

TEST(EmulatorLaunch, ADeviceVariableSeesEachLaunchOnce) {
  const u32 before = launches_so_far;
  for (u32 i = 1; i <= 3; ++i) EXPECT_EQ(results_of<count_launches>(1, {})[0], before + i);
}

__global__ void spin_without_pause(u32* flag) {
  while (load_acquire(flag) != 0) continue;
}

TEST(EmulatorLaunch, ASpinWithoutAPauseIsReported) {
  EXPECT_TRUE(throws<KernelError>([] { results_of<spin_without_pause>(1, {}); }, {"must call spin_pause"}));
}

__global__ void record_order(u32* out, u32* counter) { out[(*counter)++] = threadIdx.x; }

TEST(EmulatorLaunch, ThreadOrdersAreSeededAndDiffer) {
  const EmulatorOptions before = emulator_options();
  const auto order = [](int seed) {
    set_emulator_options({.seed = seed, .schedules = 1});
    const DeviceBuffer counter(std::vector<u32>{0});
    return results_of<record_order>(96, {.block = {96}}, counter.data());
  };
  EXPECT_EQ(order(0), tabulate(96, [](u32 i) { return i; }));
  EXPECT_EQ(order(1), tabulate(96, [](u32 i) { return 95 - i; }));
  EXPECT_EQ(order(2), order(2));
  EXPECT_NE(order(2), order(3));
  set_emulator_options(before);
}

TEST(EmulatorLaunch, MultiprocessorsCanBeSet) {
  const EmulatorOptions before = emulator_options();
  set_emulator_options({.multiprocessors = 3});
  EXPECT_EQ(multiprocessor_count(), 3);
  EXPECT_TRUE(throws<ArgumentError>([] { set_emulator_options({.multiprocessors = 0}); }, {"multiprocessors is 0"}));
  set_emulator_options(before);
}

__global__ void elect_a_lane() { elect_one(); }

testing::AssertionResult is_refused(const LaunchShape& shape, const char* phrase) {
  return throws<DeviceError>([&] { launch<elect_a_lane>(shape); }, {"would refuse", phrase});
}

TEST(EmulatorLaunch, RefusesWhatAGpuWould) {
  EXPECT_TRUE(is_refused({.block = {1025}}, "1025"));
  EXPECT_TRUE(is_refused({.block = {64, 32}}, "1 to 1024"));
  EXPECT_TRUE(is_refused({.grid = {0}}, "a grid of 0"));
  EXPECT_TRUE(is_refused({.grid = {1, 65536}}, "65535"));
  EXPECT_TRUE(is_refused({.shared_bytes = 232449}, "232448"));
  EXPECT_TRUE(is_refused({.grid = {3}, .cluster = 2}, "do not divide"));
  EXPECT_TRUE(is_refused({.grid = {16}, .cluster = 16}, "the most is 8"));
  EXPECT_NO_THROW(launch<elect_a_lane>({.grid = {8}, .block = {32}, .cluster = 8, .shared_bytes = 232448}));
}

__global__ void multiply_with_newer_instructions(bool fp8) {
  float narrow[4] = {};
  double wide[4] = {};
  if (fp8)
    mma<e4m3, e5m2, 16, 8, 32>(narrow, {}, {});
  else
    mma<double, double, 16, 8, 4>(wide, {}, {});
}

TEST(EmulatorLaunch, AmpereLacksWhatHopperAdded) {
  setenv("ESTOC_ARCH", "sm80", 1);
  EXPECT_TRUE(throws<KernelError>([] { launch<elect_a_lane>({}); }, {"thread 0 of block 0 runs elect", "sm_80"}));
  EXPECT_TRUE(is_refused({.grid = {2}, .cluster = 2}, "the most is 1"));
  EXPECT_TRUE(is_refused({.shared_bytes = 200000}, "166912"));
  for (const bool fp8 : {true, false})
    EXPECT_TRUE(throws<KernelError>([&] { launch<multiply_with_newer_instructions>({.block = {32}}, fp8); },
                                    {fp8 ? "16x8x32 on e4m3 and e5m2" : "16x8x4 on f64", "sm_80 does not have"}));
  unsetenv("ESTOC_ARCH");
}

}  // namespace
}  // namespace estoc::test
