// The header-only templates without wgmma: on NVIDIA and AMD, and on both emulators.
#include <cmath>

#include <estoc/op/conv2d.hpp>
#include <estoc/op/gemv.hpp>

#include "../helpers/support.hpp"

namespace estoc::test {
namespace {

template <class T> std::vector<T> filled_with_poison(std::size_t count) {
  return std::vector<T>(count, detail::is_same<T, int> ? T(-77777) : T(std::nanf("")));
}

// A is row-major and B column-major, and the reference is in double.
template <class A, class B>
double dot(const std::vector<A>& a, i64 a_first, i64 a_step, const std::vector<B>& b, i64 b_first, int k) {
  double sum = 0;
  for (int i = 0; i < k; ++i) sum += double(a[a_first + i * a_step]) * double(b[b_first + i]);
  return sum;
}

struct PlusRow {
  template <class Sum> ESTOC_HOST_DEVICE Sum operator()(Sum sum, Coordinate at) const { return sum + Sum(at.row); }
};

template <Config config, Math math, class T, class B = T> void check_product(int m, int n, int k) {
  using Sum = SumOf<T>;
  const auto a = random_integers<T>(m * k, 1);
  const auto b = random_integers<B>(n * k, 2);
  const DeviceBuffer device_a(a);
  const DeviceBuffer device_b(b);
  const DeviceBuffer d(filled_with_poison<Sum>(m * n));
  gemm<config, math>(row_major(device_a.data(), m, k), column_major(device_b.data(), k, n), row_major(d.data(), m, n),
                     PlusRow{});
  std::vector<Sum> expected;
  for (i64 row = 0; row < m; ++row)
    for (i64 column = 0; column < n; ++column)
      expected.push_back(Sum(dot(a, row * k, 1, b, column * k, k) + double(row)));
  EXPECT_EQ(d.to_host(), expected);
}

TEST(PortableTemplate, DoublesWithStreamKAndSerialSplitK) {
  check_product<Config{.tile = {32, 32}, .reduction = Reduction::stream_k}, Math::exact, double>(45, 38, 500);
  check_product<Config{.tile = {32, 32}, .split_k = 3, .reduction = Reduction::serial}, Math::exact, double>(45, 38,
                                                                                                             150);
}

TEST(PortableTemplate, FloatsAsTf32) {
  check_product<Config{.tile = {32, 32, 16}, .alignment = 1}, Math::tf32, float>(33, 40, 37);
}

TEST(PortableTemplate, MixedPair) {
  check_product<Config{.tile = {32, 64}, .schedule = Schedule::multistage}, Math::exact, f16, s8>(33, 70, 144);
}

// Checks a 2 x 3 result whose terms all have the same sign.
template <class T, class Run> void check_long_k(int k, int least, double tolerance, Run run) {
  std::vector<T> values;
  for (const int value : random_integers<int>(5 * k, 1)) values.push_back(T(least + std::abs(value)));
  const DeviceBuffer device(values);
  const DeviceBuffer d(filled_with_poison<float>(6));
  run(device.data(), device.data() + 2 * i64(k), d.data());
  const auto results = d.to_host();
  for (i64 i = 0; i < 6; ++i)
    EXPECT_NEAR(results[i] / dot(values, i / 3 * k, 1, values, (2 + i % 3) * k, k), 1, tolerance);
}

TEST(PortableTemplate, ALongKIsSplit) {
  static constexpr Config config{.tile = {32, 32}, .schedule = Schedule::multistage};
  constexpr int k = 40000;
  check_long_k<u8>(k, 245, 1e-7, [](const u8* a, const u8* b, float* d) {
    gemm<config>(row_major(a, 2, k), column_major(b, k, 3), row_major(d, 2, 3));
  });
  check_long_k<u8>(k, 245, 1e-7, [](const u8* a, const u8* b, float* d) {
    conv2d<config>(Images{a, 2, 1, 1, k}, Images{b, 3, 1, 1, k}, Images{d, 2, 1, 1, 3});
  });
  check_long_k<f16>(4 * k, 30, 1e-4, [](const f16* a, const f16* b, float* d) {
    gemm<config>(row_major(a, 2, 4 * k), column_major(b, 4 * k, 3), row_major(d, 2, 3));
  });
}

template <Layout layout> void check_gemv(int batches, int m, int k, float alpha, float beta) {
  const auto a = random_integers<f16>(batches * m * k, 1), x = random_integers<f16>(batches * k, 2);
  const auto y = beta != 0 ? random_integers<float>(batches * m, 3) : filled_with_poison<float>(batches * m);
  const DeviceBuffer device_a(a), device_x(x);
  const DeviceBuffer device_y(y);
  constexpr bool by_rows = layout == Layout::row_major;
  gemv(Matrix<f16, layout>{device_a.data(), m, k, by_rows ? k : m}.batched(batches),
       column_major(device_x.data(), k, 1).batched(batches), column_major(device_y.data(), m, 1).batched(batches),
       alpha, beta);
  std::vector<float> expected;
  for (i64 i = 0; i < i64(batches) * m; ++i) {
    const i64 batch = i / m, row = i % m;
    const double sum = dot(a, batch * m * k + (by_rows ? row * k : row), by_rows ? 1 : m, x, batch * k, k);
    expected.push_back(float(alpha * sum + (beta != 0 ? beta * y[i] : 0)));
  }
  EXPECT_EQ(device_y.to_host(), expected) << m << 'x' << k;
}

TEST(PortableTemplate, GemvInBothLayoutsAlignedOrNot) {
  for (const auto& [m, k] : {std::pair{40, 200}, {7, 27}}) {
    check_gemv<Layout::row_major>(5, m, k, 0.5F, -2);
    check_gemv<Layout::column_major>(5, m, k, -3, 0);
  }
}

}  // namespace
}  // namespace estoc::test
