// A Hopper product with the caller's own epilogue, from the headers alone:
//   nvcc -std=c++20 -arch=sm_90a -I include examples/own_epilogue.cu
#include <iostream>
#include <numeric>

#include <estoc/op/gemm.hpp>

namespace {

struct BiasRelu {
  const float* bias;
  __device__ float operator()(float sum, estoc::Coordinate at) const {
    const float value = sum + bias[at.column];
    return value < 0 ? 0 : value;
  }
};

void linear_relu(const estoc::f16* x, const estoc::f16* weights, const float* bias, float* y, int m, int n, int k) {
  constexpr estoc::Config config{.tile = {128, 256, 64}, .cluster = {2, 1}};
  estoc::gemm<config>(estoc::row_major(x, m, k), estoc::column_major(weights, k, n), estoc::row_major(y, m, n),
                      BiasRelu{bias});
}

}  // namespace

int main() try {
  constexpr std::size_t m = 200, n = 300, k = 96;
  std::vector<float> bias(n);
  std::iota(bias.begin(), bias.end(), -200.0F);
  const estoc::DeviceBuffer x(std::vector(m * k, estoc::f16(1.0F))), weights(std::vector(n * k, estoc::f16(0.5F)));
  const estoc::DeviceBuffer<float> device_bias(bias), y(m * n);

  linear_relu(x.data(), weights.data(), device_bias.data(), y.data(), m, n, k);

  const std::vector<float> result = y.to_host();
  int wrong = 0;
  for (std::size_t i = 0; i < m * n; ++i) wrong += int(result[i] != std::max(0.5F * k + bias[i % n], 0.0F));
  std::cout << wrong << " of " << m * n << " elements are wrong\n";
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
