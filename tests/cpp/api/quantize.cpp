// Quantized and sparse weights from plain C++.
#include <cmath>

#include <estoc/estoc.hpp>

#include "../helpers/support.hpp"

namespace estoc::test {
namespace {

constexpr i64 m = 5, n = 37, k = 96, group = 32;

TEST(QuantizedWeight, PackedPartsMultiplyOnEveryDevice) {
  auto codes = random_bits<u8>(k * n, 1), zero_points = random_bits<u8>(k / group * n, 2);
  for (auto* bytes : {&codes, &zero_points})
    for (u8& byte : *bytes) byte %= 16;
  const auto scales = random_integers<f16>(k / group * n, 3), a = random_integers<f16>(m * k, 4);
  const QuantizedWeight weight = pack({.codes = row_major(codes.data(), k, n),
                                       .scales = row_major(scales.data(), k / group, n),
                                       .group_size = group,
                                       .zero_points = row_major(zero_points.data(), k / group, n)});
  std::vector<float> values(k * n), expected(m * n);
  for (i64 i = 0; i < k * n; ++i) {
    const i64 of_group = i / n / group * n + i % n;
    values[i] = float(codes[i] - zero_points[of_group]) * scales[of_group];
    for (i64 row = 0; row < m; ++row) expected[row * n + i % n] += a[row * k + i / n] * values[i];
  }
  for (const char* device : {"cpu", "emulator:sm90", "emulator:sm80"}) {
    std::vector<float> d(m * n, std::nanf("")), decoded(k * n, std::nanf(""));
    gemm({.a = row_major(a.data(), m, k),
          .b = weight.view(),
          .d = row_major(d.data(), m, n),
          .device = device,
          .quantization = weight.quantization});
    EXPECT_EQ(d, expected) << device;
    dequantize(weight.view(), weight.quantization, row_major(decoded.data(), k, n), device);
    EXPECT_EQ(decoded, values) << device;
  }
}

TEST(QuantizedWeight, QuantizeRoundsToTheNearestStep) {
  const auto b = random_integers<float>(k * n, 1);
  const QuantizedWeight weight = quantize(column_major(b.data(), k, n), WeightFormat::int8, {.group_size = 16});
  std::vector<float> decoded(k * n, std::nanf(""));
  dequantize(weight.view(), weight.quantization, column_major(decoded.data(), k, n));
  for (i64 i = 0; i < k * n; ++i) EXPECT_NEAR(decoded[i], b[i], 4.04 / 255);
}

TEST(SparseWeight, MultipliesAsItsDenseForm) {
  auto b = random_integers<f16>(k * n, 1);
  const auto a = random_integers<f16>(m * k, 2);
  EXPECT_TRUE(throws<ArgumentError>([&] { sparsify(row_major(b.data(), k, n)); }, {"more than two nonzeros"}));
  std::vector<float> expected(m * n), d(m * n, std::nanf(""));
  for (i64 i = 0; i < k * n; ++i) {
    if ((i / n + i % n) % 4 < 2) b[i] = f16(0.0F);
    for (i64 row = 0; row < m; ++row) expected[row * n + i % n] += a[row * k + i / n] * b[i];
  }
  const QuantizedWeight weight = sparsify(row_major(b.data(), k, n));
  gemm({.a = row_major(a.data(), m, k),
        .b = weight.view(),
        .d = row_major(d.data(), m, n),
        .quantization = weight.quantization});
  EXPECT_EQ(d, expected);
}

TEST(QuantizedWeight, PartsThatDoNotFit) {
  const std::vector<u8> codes(k * n, 16);
  const std::vector<float> scales(k / group * n, 1);
  const auto packed = [&](i64 groups) {
    return [&, groups] {
      pack(
          {.codes = row_major(codes.data(), k, n), .scales = row_major(scales.data(), groups, n), .group_size = group});
    };
  };
  EXPECT_TRUE(throws<ArgumentError>(packed(2), {"scales", "(2, 37)"}));
  EXPECT_TRUE(throws<ArgumentError>(packed(3), {"above 15"}));
}

}  // namespace
}  // namespace estoc::test
