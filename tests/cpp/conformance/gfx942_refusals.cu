// What the emulated gfx942 refuses. HIP clang refuses the same instructions when it compiles.
#include "../helpers/kernel_support.hpp"

#if defined(ESTOC_EMULATED_GFX942)

namespace estoc::test {
namespace {

__global__ void run_nvidia_instruction(int which) {
  u32 registers[1];
  if (which == 0) ldmatrix(registers, shared_start());
  if (which == 1) barrier_sync(1, 64);
  if (which == 2) mbarrier_init(shared_start(), 1);
  if (which == 3) wgmma_fence();
}

TEST(Gfx942, LacksTheInstructionsOfNvidia) {
  int which = 0;
  for (const char* name : {"ldmatrix", "a named barrier", "mbarrier", "wgmma"})
    EXPECT_TRUE(
        throws<KernelError>([&] { launch<run_nvidia_instruction>({.block = {64}, .shared_bytes = 16}, which++); },
                            {name, "which gfx942 does not have"}));
}

__global__ void multiply_zeros() {
  float d[4] = {};
  mma<float, float, 16, 16, 4>(d, {0}, {0});
}

TEST(Gfx942, Has64LanesAnd64KiBAndNoClusters) {
  EXPECT_NO_THROW(launch<multiply_zeros>({.block = {64}, .shared_bytes = 65536}));
  EXPECT_TRUE(throws<KernelError>([] { launch<multiply_zeros>({.block = {32}}); }, {"MFMA", "its 64 lanes"}));
  EXPECT_TRUE(throws<DeviceError>([] { launch<multiply_zeros>({.shared_bytes = 65537}); }, {"a gfx942", "65536"}));
  EXPECT_TRUE(throws<DeviceError>([] { launch<multiply_zeros>({.grid = {2}, .cluster = 2}); }, {"the most is 1"}));
}

}  // namespace
}  // namespace estoc::test

#endif
