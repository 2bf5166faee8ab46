// The templates with several outputs, reductions and split columns, on a GPU and on the emulator.
#include <cmath>

#include <estoc/op/conv.hpp>
#include <estoc/op/gemm.hpp>

#include "../helpers/gemm_reference.hpp"
#include "../helpers/kernel_support.hpp"

namespace estoc::test {
namespace {

template <class T> std::vector<float> floats_in(const DeviceBuffer<T>& buffer) { return as_floats(buffer.to_host()); }
template <class T> DeviceBuffer<T> poisoned(int count) { return DeviceBuffer(std::vector<T>(count, T(-777.0F))); }

struct Product {
  int batches, m, n, k;
  HostMatrices<f16, Layout::row_major> a{batches, m, k, 0, 0, 1};
  HostMatrices<f16, Layout::column_major> b{batches, k, n, 0, 0, 2};
  DeviceBuffer<f16> device_a{a.buffer}, device_b{b.buffer};

  template <Config config> void run(const auto& outputs, const auto& epilogue) const {
    gemm<config>(a.at(device_a.data()), b.at(device_b.data()), outputs, epilogue);
  }

  [[nodiscard]] float sum_at(Coordinate at) const {
    float sum = 0;
    for (int i = 0; i < k; ++i)
      sum += float(a.buffer[(at.batch * m + at.row) * k + i]) * float(b.buffer[(at.batch * n + at.column) * k + i]);
    return sum;
  }
};

// Padding would show in each reduction.
struct Statistics {
  ESTOC_HOST_DEVICE auto operator()(float sum, Coordinate at) const {
    const float value = sum + float(at.row % 5 - at.column % 3 + at.batch);
    return Results{value, sum + 1, 2 * value, -sum * sum - 1, sum * sum + 1, value - 900};
  }
};

template <Config config> void check_statistics(const Product& product) {
  const int batches = product.batches, m = product.m, n = product.n;
  const auto y = poisoned<f16>(batches * m * n);
  const auto z = poisoned<float>(batches * m * n), sums = poisoned<float>(batches * m),
             maxima = poisoned<float>(batches * n);
  const auto least = poisoned<float>(1), logs = poisoned<float>(batches * m);
  product.run<config>(
      Outputs{row_major(y.data(), m, n).batched(batches), output::sum<Over::columns>(sums.data()),
              column_major(z.data(), m, n).batched(batches), output::max<Over::rows>(maxima.data()),
              output::min<Over::everything>(least.data()), output::logsumexp<Over::columns>(logs.data())},
      Statistics{});

  std::vector<float> exact_y, exact_z(z.size()), exact_sums(sums.size()), exact_maxima(maxima.size(), -INFINITY);
  std::vector<double> exponentials(logs.size());
  float exact_least = INFINITY;
  for (int i = 0; i < batches * m * n; ++i) {
    const Coordinate at{i / (m * n), i / n % m, i % n};
    const auto [values] = Statistics{}(product.sum_at(at), at);
    exact_y.push_back(values[0]);
    exact_sums[i / n] += values[1];
    exact_z[(at.batch * n + at.column) * m + at.row] = values[2];
    float& maximum = exact_maxima[at.batch * n + at.column];
    maximum = std::max(maximum, values[3]);
    exact_least = std::min(exact_least, values[4]);
    exponentials[i / n] += std::exp(values[5] + 900.0);
  }
  EXPECT_EQ(floats_in(y), exact_y);
  EXPECT_EQ(floats_in(z), exact_z);
  EXPECT_EQ(floats_in(sums), exact_sums);
  EXPECT_EQ(floats_in(maxima), exact_maxima);
  EXPECT_EQ(floats_in(least)[0], exact_least);
  const std::vector<float> actual_logs = floats_in(logs);
  for (int i = 0; i < batches * m; ++i) EXPECT_NEAR(actual_logs[i], std::log(exponentials[i]) - 900, 1e-3);
}

TEST(Outputs, ArraysAndReductions) {
  for (const Product& product : {Product{2, 72, 136, 40}, Product{1, 33, 45, 21}, Product{1, 8, 8, 0}})
    check_statistics<Config{.tile = {64, 64}}>(product);
}

TEST(Outputs, InTheTransposedProduct) {
  check_statistics<Config{.tile = {16, 64}, .schedule = Schedule::cooperative}>({2, 24, 72, 40});
}

struct Rotation {
  ESTOC_HOST_DEVICE auto operator()(float u, float v, Coordinate at) const {
    return Results{u * 2 - v, v + u + float(at.column - at.row)};
  }
};
struct Gate {
  ESTOC_HOST_DEVICE float operator()(float u, float v, Coordinate at) const { return u * v + float(at.column); }
};

TEST(Outputs, PairsInAndOut) {
  const Product product{1, 70, 144, 24};
  const auto y = poisoned<f16>(70 * 144);
  product.run<Config{.tile = {64, 64}, .schedule = Schedule::multistage}>(
      Outputs{output::from_pairs(row_major(y.data(), 70, 144))}, ByPairs{Rotation{}});
  EXPECT_EQ(floats_in(y), tabulate<float>(70 * 144, [&](int i) {
              const int row = i / 144, column = i % 144 / 2;
              return Rotation{}(product.sum_at({0, row, 2 * column}), product.sum_at({0, row, 2 * column + 1}),
                                {0, row, column})
                  .values[i % 2];
            }));
}

TEST(Outputs, HalvesIntoOneMatrix) {
  const Product product{1, 70, 144, 24};
  const auto y = poisoned<float>(70 * 72);
  const auto run = [&](int columns) {
    product.run<Config{.tile = {64, 64}}>(row_major(y.data(), 70, columns), ByHalves{Gate{}});
  };
  EXPECT_TRUE(throws<ArgumentError>([&] { run(70); }, {"an output has shape (70, 70)", "(70, 72)"}));
  run(72);
  EXPECT_EQ(floats_in(y), tabulate<float>(70 * 72, [&](int i) {
              return Gate{}(product.sum_at({0, i / 72, i % 72}), product.sum_at({0, i / 72, 72 + i % 72}),
                            {0, i / 72, i % 72});
            }));
}

struct WithSquares {
  ESTOC_HOST_DEVICE auto operator()(float sum, Coordinate at) const {
    const float value = sum + float(at.row % 3 + at.column % 5);
    return Results{value, value * value};
  }
};

// With filters of one tap, each group is a product of the same pixels.
TEST(Outputs, SumsOfAConvolutionsChannels) {
  constexpr int pixels = 2 * 5 * 7, channels = 64;
  const Product product{1, pixels, 2 * channels, channels};
  std::vector<f16> x(2 * pixels * channels);
  for (int i = 0; i < 2 * pixels * channels; ++i) x[i] = product.a.buffer[i / (2 * channels) * channels + i % channels];
  const DeviceBuffer device_x(x);
  const auto y = poisoned<f16>(pixels * 2 * channels);
  const auto squares = poisoned<float>(2 * channels);
  conv<Config{.tile = {64, 64}}>(
      ChannelsLast{device_x.data(), 2, 5, 7, 2 * channels},
      ChannelsLast{product.device_b.data(), 2 * channels, 1, 1, channels},
      Outputs{ChannelsLast{y.data(), 2, 5, 7, 2 * channels}, output::sum<Over::rows>(squares.data())}, {.groups = 2},
      WithSquares{});
  std::vector<float> exact_y, exact_squares(2 * channels);
  for (int i = 0; i < pixels * 2 * channels; ++i) {
    const Coordinate at{0, i / (2 * channels), i % (2 * channels)};
    const auto [values] = WithSquares{}(product.sum_at(at), at);
    exact_y.push_back(values[0]);
    exact_squares[at.column] += values[1];
  }
  EXPECT_EQ(floats_in(y), exact_y);
  EXPECT_EQ(floats_in(squares), exact_squares);
}

}  // namespace
}  // namespace estoc::test
