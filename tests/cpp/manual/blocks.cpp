// Runs the manual's C++ blocks as they stand there, on the emulator. CMake cuts them out of docs/.
#include <cutlass/gemm/device/gemm.h>
#include <gtest/gtest.h>

#include <cmath>
#include <iostream>

#include <estoc/estoc.hpp>
#include <estoc/host/testing.hpp>
#include <estoc/host/tma_tile.hpp>
#include <estoc/op/conv2d.hpp>
#include <estoc/op/gemm.hpp>
#include <estoc/op/gemv.hpp>
#include <estoc/tile/warp_mma.hpp>
#include <estoc/tile/warpgroup.hpp>

namespace estoc::test {
namespace {

// NOLINTBEGIN(misc-const-correctness, clang-analyzer-deadcode.DeadStores)
constexpr int m = 40, n = 24, k = 32;
void* const stream = nullptr;
constexpr Config config{.tile = {64, 64, 64}};

template <class T, class Sum = T> struct Operands {
  HostTensor<T> a;
  HostTensor<T, Layout::column_major> b;
  HostTensor<Sum> d, expected;

  explicit Operands(int rows = m, int columns = n, int batches = 1)
      : a(rows, k, batches), b(k, columns, batches), d(rows, columns, batches), expected(rows, columns, batches) {
    fill_integers(a, 1);
    fill_integers(b, 2);
    poison(d);
    reference_gemm(a, b, expected);
  }
};

struct Images3x3 {
  static constexpr int n = 2, h = 5, w = 4, c = 8, k = 16;
  HostTensor<f16> x{n * h * w, c}, filters{k, 3 * 3 * c};

  Images3x3() {
    fill_integers(x, 1, -2, 2);
    fill_integers(filters, 2, -2, 2);
  }

  [[nodiscard]] float window(int image, int top, int left, int filter) const {
    float sum = 0;
    for (int row = std::max(top, 0); row < std::min(top + 3, h); ++row)
      for (int column = std::max(left, 0); column < std::min(left + 3, w); ++column)
        for (int channel = 0; channel < c; ++channel)
          sum += float(x[{0, (((image * h) + row) * w) + column, channel}]) *
                 float(filters[{0, filter, ((((row - top) * 3) + column - left) * c) + channel}]);
    return sum;
  }
};

TEST(Manual, AQuantizedWeight) {
  Operands<f16> of;
  f16 *x = of.a.data, *weights = of.b.data, *y = of.d.data;
#include "quantization-1.inc"
  dequantize(w.view(), w.quantization, column_major(weights, k, n));
  reference_gemm(of.a, of.b, of.expected);
  for (int i = 0; i < m * n; ++i) EXPECT_NEAR(y[i], of.expected.data[i], 0.13);
}

TEST(Manual, TheCall) {
  Operands<f16> of;
  f16 *x = of.a.data, *weights = of.b.data, *y = of.d.data;
#include "cpp-1.inc"
  EXPECT_TRUE(compare(of.d, of.expected));
}

TEST(Manual, TheReadme) {
  Operands<f16> of;
  f16 *x = of.a.data, *w = of.b.data, *y = of.d.data;
#include "README-1.inc"
  EXPECT_TRUE(compare(of.d, of.expected));
}

TEST(Manual, TheCallOfAConvolution) {
  const Images3x3 of;
  constexpr i64 n = of.n, h = of.h, w = of.w, c = of.c, k = of.k;
  const f16* images = of.x.data;
  std::vector<float> result(n * 3 * k, NAN);
  const Tensor filters(of.filters.data, DType::f16, {k, 3, 3, c}, {9 * c, 3 * c, c, 1});
  const Tensor y(result.data(), DType::f32, {n, 3, 1, k}, {3 * k, k, k, 1});
#include "cpp-2.inc"
  for (int i = 0; i < int(result.size()); ++i)
    EXPECT_EQ(result[i], of.window(i / (3 * k), (i / k % 3 * 2) - 1, 0, i % k));
}

TEST(Manual, TheTemplatesWithAnEpilogue) {
  HostTensor<float> biases(1, n);
  fill_integers(biases, 3);
  const float* bias = biases.to_device().data;
  Operands<f16> of;
  f16 *x = of.a.to_device().data, *weights = of.b.to_device().data, *y = of.d.to_device().data;
#include "cpp-3.inc"
  reference_gemm(of.a, of.b, of.expected,
                 [&](double sum, Coordinate at) { return std::max(sum + biases.data[at.column], 0.0); });
  EXPECT_TRUE(compare(of.d.to_host(), of.expected));

  {
    HostTensor<float> sums(1, m);
    poison(sums);
    float* squares = sums.to_device().data;
#include "cpp-4.inc"
    std::vector<float> exact(m);
    reference_gemm(of.a, of.b, of.expected, [&](double sum, Coordinate at) {
      exact[at.row] += float(sum * sum);
      return sum;
    });
    EXPECT_TRUE(compare(of.d.to_host(), of.expected));
    const float* actual = sums.to_host().data;
    EXPECT_EQ(std::vector(actual, actual + m), exact);
  }
  {
    Images3x3 images;
    constexpr Config config = test::config;
    constexpr int n = images.n, h = images.h, w = images.w, c = images.c, k = images.k;
    HostTensor<float> result(n * h * w, k);
    poison(result);
    f16 *x = images.x.to_device().data, *filters = images.filters.to_device().data;
    float* y = result.to_device().data;
#include "cpp-6.inc"
    for_each_coordinate(result.to_host(), [&](Coordinate at) {
      const float sum = images.window(at.row / (h * w), (at.row / w % h) - 1, (at.row % w) - 1, at.column);
      EXPECT_EQ(result[at], std::max(sum + biases.data[at.column], 0.0F));
    });

    constexpr int length = h * w;
#include "cpp-7.inc"
    for_each_coordinate(result.to_host(), [&](Coordinate at) {
      float sum = biases.data[at.column];
      for (int back = 0; back <= std::min(at.row % length, 8); ++back)
        for (int channel = 0; channel < c; ++channel)
          sum += float(images.x[{0, at.row - back, channel}]) *
                 float(images.filters[{0, at.column, ((8 - back) * c) + channel}]);
      EXPECT_EQ(result[at], std::max(sum, 0.0F));
    });
  }
}

TEST(Manual, Gemv) {
  constexpr int count = 3;
  constexpr float alpha = 1, beta = 0;
  Operands<float> of(m, 1, count);
  float *a = of.a.to_device().data, *x = of.b.to_device().data, *y = of.d.to_device().data;
#include "cpp-5.inc"
  EXPECT_TRUE(compare(of.d.to_host(), of.expected));
}

TEST(Manual, CutlassNames) {
  Operands<float> of;
  // A row-major matrix is its transpose stored by columns, so this computes b' a'.
  HostTensor<float> right(k, n);
  for_each_coordinate(right, [&](Coordinate at) { right[at] = of.b[at]; });
  constexpr int m = test::n, n = test::m, lda = m, ldb = k, ldc = m;
  constexpr float alpha = 1, beta = 0;
  float *a = right.to_device().data, *b = of.a.to_device().data, *c = of.d.to_device().data;
#include "compat-1.inc"
  EXPECT_EQ(status, cutlass::Status::kSuccess);
  EXPECT_TRUE(compare(of.d.to_host(), of.expected));
}

TEST(Manual, HostUtilities) {
#include "host-utilities-1.inc"
  EXPECT_TRUE(compare(d, expected));
}

__global__ void kernel(float* out, int map) { out[(blockIdx.x * blockDim.x) + threadIdx.x] = float(map); }

TEST(Manual, ALaunch) {
  constexpr unsigned blocks = 4, bytes = 16, count = blocks * 160;
  int map = 7;
#include "kernels-1.inc"
  EXPECT_EQ(result, std::vector<float>(count, 7));
}

__global__ void warp_product(Matrix<f16, Layout::row_major> x, Matrix<f16, Layout::column_major> weights,
                             const float* bias, Matrix<float, Layout::row_major> d) {
  constexpr int depth = k, batch = 0, first_row = 0, first_column = 0;
  const SharedTile<f16, 32, arch::Major::k, depth> a_tile{arch::shared_address(arch::shared_memory())};
  const SharedTile<f16, 64, arch::Major::k, depth> b_tile{a_tile.base + a_tile.bytes};
  for (int mn = 0; mn < 64; ++mn) {
    const int lane = int(threadIdx.x);
    if (mn < 32) arch::store_shared(a_tile.address(mn, lane), x[{0, mn, lane}]);
    arch::store_shared(b_tile.address(mn, lane), weights[{0, lane, mn}]);
  }
  __syncthreads();
#include "kernels-2.inc"
}

TEST(Manual, TheWarpLayer) {
  Operands<f16, float> of(32, 64);
  HostTensor<float> bias(1, 64);
  fill_integers(bias, 3);
  launch<warp_product>({.grid = {1}, .block = {32}, .shared_bytes = 96 * k * 2}, of.a.to_device(), of.b.to_device(),
                       bias.to_device().data, of.d.to_device());
  reference_gemm(of.a, of.b, of.expected, [&](double sum, Coordinate at) { return sum + bias.data[at.column]; });
  EXPECT_TRUE(compare(of.d.to_host(), of.expected));
}

#include "hopper-1.inc"

TEST(Manual, AHopperKernel) {
  constexpr int m = 130, n = 70, k = 328;
  HostTensor<f16> a(m, k), d(m, n), expected(m, n);
  HostTensor<f16, Layout::column_major> b(k, n);
  HostTensor<float> biases(1, n);
  fill_integers(a, 1);
  fill_integers(b, 2);
  fill_integers(biases, 3);
  poison(d);
  f16 *x = a.to_device().data, *weights = b.to_device().data, *y = d.to_device().data;
  const float* bias = biases.to_device().data;
#include "hopper-2.inc"
  reference_gemm(a, b, expected, [&](double sum, Coordinate at) { return sum + biases.data[at.column]; });
  EXPECT_TRUE(compare(d.to_host(), expected));
}

using Staging = SharedTile<f16, 64, arch::Major::k, 32>;

__global__ void weigh(Matrix<float, Layout::row_major> logits, Matrix<f16, Layout::row_major> v,
                      const __grid_constant__ TmaDestination<Staging> d) {
  const SharedTile<f16, 32, arch::Major::mn, 64> v_tile{arch::shared_address(arch::shared_memory())};
  const Staging staging{v_tile.base + v_tile.bytes};
  for (int i = threadIdx.x; i < 64 * 32; i += 128) arch::store_shared(v_tile.address(i % 32, i / 32), v.data[i]);
  arch::fence_async_shared();
  __syncthreads();
  WarpgroupAccumulators<float, 64> scores;
  scores.for_each([&](float& score, int row, int column) { score = logits[{0, row, column}]; });
#include "hopper-3.inc"
#include "hopper-4.inc"
#include "hopper-5.inc"
}

TEST(Manual, ASoftmaxBetweenProducts) {
  HostTensor<float> logits(64, 64), weights(64, 64), expected(64, 32);
  HostTensor<f16> v(64, 32), d(64, 32);
  fill_gaussian(logits, 1, 0, 3);
  fill_uniform(v, 2);
  poison(d);
  launch<weigh>({.block = {128}, .shared_bytes = 2 * Staging::bytes}, logits.to_device(), v.to_device(),
                tma_destination<Staging>(d.to_device()));
  double totals[64] = {};
  for_each_coordinate(logits, [&](Coordinate at) { totals[at.row] += weights[at] = std::exp(logits[at]); });
  reference_gemm(weights, v, expected, [&](double sum, Coordinate at) { return sum / totals[at.row]; });
  EXPECT_TRUE(compare(d.to_host(), expected, {.absolute = 1e-3}));
}

__global__ void multiply_in_turns(const __grid_constant__ TmaSource<BTile> x, int steps,
                                  Matrix<float, Layout::row_major> d) {
  TileRing<BTile, 1> ring(arch::shared_address(arch::shared_memory()));
  if (threadIdx.x < 32) ring.init(8);
  __syncthreads();
  if (threadIdx.x == 0) TileRing(ring).load(x, {});
  const BTile a_tile = ring.wait(), b_tile = a_tile;
  WarpgroupAccumulators<float, 64> acc;
#include "hopper-6.inc"
  acc.store(d, {int(threadIdx.x / 128), 0, 0});
}

TEST(Manual, ConsumersTakeTurns) {
  HostTensor<f16> x(64, 64);
  HostTensor<float> d(64, 64, 2), expected(64, 64, 2);
  fill_integers(x, 1);
  poison(d);
  launch<multiply_in_turns>({.block = {256}, .shared_bytes = TileRing<BTile, 1>::shared_bytes},
                            tma_source<BTile>(x.to_device()), 2, d.to_device());
  reference_gemm(x, column_major(x.data, 64, 64), expected,
                 [](double sum, Coordinate /*at*/) { return 2 * std::max(sum, 0.0); });
  EXPECT_TRUE(compare(d.to_host(), expected));
}
// NOLINTEND(misc-const-correctness, clang-analyzer-deadcode.DeadStores)

}  // namespace
}  // namespace estoc::test
