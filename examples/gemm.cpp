// A product from plain C++, with no nvcc. Run it with ESTOC_DEVICE=cuda or emulator:sm90 to use the GPU kernels.
#include <iostream>
#include <vector>

#include <estoc/estoc.hpp>

int main() try {
  constexpr int m = 256, n = 384, k = 128;
  const std::vector<estoc::bf16> a(std::size_t{m} * k, estoc::bf16(0.5F)), b(std::size_t{k} * n, estoc::bf16(3.0F));
  std::vector<float> d(std::size_t{m} * n);

  // Pointers to GPU memory work too; the product is then queued on the stream given to gemm.
  const estoc::GemmCall call{.a = estoc::row_major(a.data(), m, k),
                             .b = estoc::column_major(b.data(), k, n),
                             .d = estoc::row_major(d.data(), m, n),
                             .alpha = 2};
  estoc::gemm(call);

  std::cout << estoc::explain(call).text << "\nd[0] = " << d[0] << '\n';
  return d == std::vector<float>(d.size(), 3.0F * k) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
