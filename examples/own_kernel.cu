// A kernel of your own from the building blocks: the Gram matrix X * X^T of 64 long rows, with TMA and wgmma.
// The same source runs on Hopper and on the emulator. Remove a wait or a release, and the emulator reports the bug.
#include <iostream>

#include <estoc/arch/launch.hpp>
#include <estoc/tile/pipeline.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace {

namespace arch = estoc::arch;
using estoc::f16;

constexpr int rows = 64, stages = 3;
using Tile = estoc::SharedTile<f16, rows>;
using Pipeline = estoc::Pipeline<stages>;

// Warps 0 to 3 multiply, and one thread of warp 4 loads.
__global__ void __launch_bounds__(160, 1) gram(const __grid_constant__ arch::TensorMap x, int k_tiles, float* result) {
  const arch::SharedAddress shared = arch::shared_address(arch::shared_memory());
  Pipeline pipeline(shared + stages * Tile::bytes);
  const auto tile = [&] { return Tile{shared + pipeline.stage() * Tile::bytes}; };
  const int warp = arch::warp_index(), lane = arch::lane_index();
  if (warp == 0) pipeline.init(4);
  __syncthreads();

  if (warp == 4) {
    if (!arch::elect_one()) return;
    for (int k_tile = 0; k_tile < k_tiles; ++k_tile, pipeline.advance())
      arch::tma_load(tile().base, x, {k_tile * Tile::depth, 0}, pipeline.acquire(Tile::bytes));
    return;
  }

  float accumulators[rows / 2] = {};
  for (int k_tile = 0; k_tile < k_tiles; ++k_tile, pipeline.advance()) {
    pipeline.wait();
    arch::wgmma_fence();
    for (int k = 0; k < Tile::depth; k += 16)
      arch::wgmma<f16>(accumulators, tile().descriptor(0, k), tile().descriptor(0, k), true);
    arch::wgmma_commit();
    arch::wgmma_wait<0>();
    pipeline.release(pipeline.stage());
  }
  arch::wgmma_pin(accumulators);
  for (int i = 0; i < rows / 2; ++i)
    result[(16 * warp + lane / 4 + i / 2 % 2 * 8) * rows + i / 4 * 8 + lane % 4 * 2 + i % 2] = accumulators[i];
}

}  // namespace

int main() try {
  constexpr int length = 1000;  // TMA fills the rest of the last K tile with zeros
  std::vector<f16> x(std::size_t{rows} * length);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = f16(float(i * i % 7) - 2);
  const estoc::DeviceBuffer device_x(x);
  const estoc::DeviceBuffer<float> device_result(std::size_t{rows} * rows);

  const arch::TensorMap map = estoc::make_tensor_map({.data = device_x.data(),
                                                      .element_bytes = sizeof(f16),
                                                      .rank = 2,
                                                      .extents = {length, rows},
                                                      .byte_strides = {length * sizeof(f16)},
                                                      .box = {Tile::depth, rows},
                                                      .swizzle = Tile::swizzle});
  estoc::launch<gram>({.block = {160}, .shared_bytes = stages * Tile::bytes + Pipeline::shared_bytes}, map,
                      estoc::ceil_div(length, Tile::depth), device_result.data());

  const std::vector<float> result = device_result.to_host();
  int wrong = 0;
  for (int i = 0; i < rows * rows; ++i) {
    float expected = 0;
    for (int k = 0; k < length; ++k) expected += x[i / rows * length + k] * x[i % rows * length + k];
    wrong += int(result[i] != expected);
  }
  std::cout << wrong << " of " << result.size() << " elements are wrong\n";
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
