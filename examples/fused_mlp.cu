// A kernel of your own on the warp layer: y = relu(x * w1 + bias) * w2, where the hidden layer never leaves the chip.
// The same source builds for CUDA, HIP and the emulators:
//   nvcc -std=c++20 -arch=sm_80 -I include examples/fused_mlp.cu
#include <iostream>

#include <estoc/host/testing.hpp>
#include <estoc/tile/warp_mma.hpp>

namespace {

using estoc::f16, estoc::Layout, estoc::Matrix;
namespace arch = estoc::arch;

constexpr int inputs = 64, hidden = 128, outputs = 32;

// Each warp takes 16 rows of x through both layers.
constexpr int warps = 4, warp_rows = 16, block_rows = warps * warp_rows;

// mma.sync on NVIDIA, MFMA on AMD, and plain arithmetic where there is neither.
using Instruction = estoc::BestInstruction<f16>;
using FirstLayer = estoc::WarpMma<Instruction, warp_rows, hidden>;
using SecondLayer = estoc::WarpMma<Instruction, warp_rows, outputs>;

// A K-major tile in shared memory: `count` rows of A, or columns of B, each with K = `k`.
template <int count, int k> using Tile = estoc::SharedTile<f16, count, arch::Major::k, k>;
using XTile = Tile<block_rows, inputs>;
using W1Tile = Tile<hidden, inputs>;
using HiddenTile = Tile<block_rows, hidden>;
using W2Tile = Tile<outputs, hidden>;

// Each thread copies 16-byte vectors. Rows past `valid_rows` are filled with zeros.
template <class Tile> __device__ void load_tile(const Tile& to, const f16* from, estoc::i64 valid_rows) {
  struct alignas(16) Vector {
    f16 values[8];
  };
  for (int i = 8 * threadIdx.x; i < Tile::extent * Tile::depth; i += 8 * blockDim.x) {
    const int row = i / Tile::depth, k = i % Tile::depth;
    arch::store_shared(to.address(row, k), row < valid_rows ? *reinterpret_cast<const Vector*>(from + i) : Vector{});
  }
}

// The matrices are dense.
__global__ void mlp(Matrix<f16, Layout::row_major> x, Matrix<f16, Layout::column_major> w1, const float* bias,
                    Matrix<f16, Layout::column_major> w2, Matrix<float, Layout::row_major> y) {
  const XTile x_tile{arch::shared_address(arch::shared_memory())};
  const W1Tile w1_tile{x_tile.base + XTile::bytes};
  const W2Tile w2_tile{w1_tile.base + W1Tile::bytes};
  const HiddenTile hidden_tile{w2_tile.base + W2Tile::bytes};

  const int block_row = blockIdx.x * block_rows, warp_row = arch::warp_index() * warp_rows;
  load_tile(x_tile, &x[{0, block_row, 0}], x.rows - block_row);
  load_tile(w1_tile, w1.data, hidden);
  load_tile(w2_tile, w2.data, outputs);
  __syncthreads();

  FirstLayer::Sums activations{};
  FirstLayer::multiply_tiles<inputs>(activations, x_tile, w1_tile, warp_row);
  activations.for_each([&](float& value, int /*row*/, int column) {
    value += bias[column];
    value = value < 0 ? 0 : value;
  });

  // A warp reads back only its own rows, so the other warps need not wait.
  activations.store(hidden_tile, warp_row, 0);
  arch::sync_warp();

  SecondLayer::Sums results{};
  SecondLayer::multiply_tiles<hidden>(results, hidden_tile, w2_tile, warp_row);
  results.store(y, {0, block_row + warp_row, 0});
}

}  // namespace

int main() try {
  constexpr int rows = 200;
  estoc::HostTensor<f16> x(rows, inputs);
  estoc::HostTensor<f16, Layout::column_major> w1(inputs, hidden), w2(hidden, outputs);
  estoc::HostTensor<float> bias(1, hidden), y(rows, outputs);
  estoc::fill_gaussian(x, 1);
  estoc::fill_uniform(w1, 2, -0.2, 0.2);
  estoc::fill_uniform(w2, 3, -0.2, 0.2);
  estoc::fill_uniform(bias, 4);
  estoc::poison(y);

  estoc::launch<mlp>({.grid = {estoc::ceil_div(rows, block_rows)},
                      .block = {warps * arch::warp_size},
                      .shared_bytes = XTile::bytes + W1Tile::bytes + W2Tile::bytes + HiddenTile::bytes},
                     x.to_device(), w1.to_device(), bias.to_device().data, w2.to_device(), y.to_device());

  const estoc::HostTensor<f16> activations(rows, hidden);
  const estoc::HostTensor<float> expected(rows, outputs);
  estoc::reference_gemm(x, w1, activations,
                        [&](double sum, estoc::Coordinate at) { return std::max(sum + bias[{0, 0, at.column}], 0.0); });
  estoc::reference_gemm(activations, w2, expected);

  // An activation may round to the neighbouring f16.
  const estoc::Comparison comparison = estoc::compare(y.to_host(), expected, {.absolute = 2e-3});
  std::cout << comparison << '\n';
  return comparison ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
