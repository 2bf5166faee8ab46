// Arithmetic that is easier to check exhaustively than through a product.
#include <algorithm>
#include <climits>
#include <cmath>
#include <complex>
#include <set>

#include <estoc/core/overlap.hpp>
#include <estoc/scheduler/tile_order.hpp>

#include "../helpers/support.hpp"

namespace estoc::test {
namespace {

TEST(Divisor, AgreesWithDivision) {
  std::mt19937 random(1);
  constexpr u32 largest = (1U << 31) - 1;
  for (int i = 0; i < 20000; ++i) {
    const u32 divisor = i < 300 ? i + 1 : std::max<u32>((random() & largest) >> random() % 31, 1);
    for (const u32 dividend :
         {0U, divisor - 1, divisor, largest, largest / divisor * divisor - 1, u32(random() & largest)}) {
      const auto [quotient, remainder] = detail::Divisor(divisor).divide(dividend);
      ASSERT_EQ(std::pair(quotient, remainder), std::pair(dividend / divisor, dividend % divisor))
          << dividend << " / " << divisor;
    }
  }
}

TEST(Packed, ElementsLieLowBitsFirstAndLeaveTheirNeighbours) {
  s4 nibbles[2] = {};
  for (int i = 0; i < 4; ++i) element(nibbles, i) = s4(3 * i - 4);
  EXPECT_EQ(nibbles[0].bits, 0xfc);
  EXPECT_EQ(nibbles[1].bits, 0x52);
  element(nibbles, 2) = element(nibbles, 1);
  EXPECT_EQ(nibbles[1].bits, 0x5f);
  EXPECT_EQ(int(element(static_cast<const s4*>(nibbles), 0)), -4);

  b1 bits[2] = {};
  for (const int i : {0, 3, 7, 9}) element(bits, i) = b1(1);
  element(bits, 3) = b1(0);
  EXPECT_EQ(bits[0].bits | bits[1].bits << 8, 0x281);
  EXPECT_EQ(bytes_for<b1>(9), 2);
  EXPECT_EQ(bytes_for<u4>(3), 2);
}

TEST(Complex, AgreesWithTheStandardLibrary) {
  const auto standard = [](Complex<float> z) { return std::complex(z.real(), z.imag()); };
  const Complex<float> x(2, -3), y(5, 7);
  EXPECT_EQ(standard(x * y - conj(x) + -y), standard(x) * standard(y) - conj(standard(x)) - standard(y));
  Complex<float> z = x;
  ((z *= y) += x) -= 1;
  EXPECT_EQ(standard(z), standard(x) * standard(y) + standard(x) - 1.0F);
  EXPECT_TRUE(Complex<double>(x) == Complex<double>(2, -3) && !(x == conj(x)));
}

TEST(Conversion, RoundsToEvenAndSaturates) {
  for (int quarters = -1200; quarters <= 1200; ++quarters) {
    const float value = float(quarters) / 4, nearest = std::nearbyint(value);
    ASSERT_EQ(convert<int>(value), int(nearest)) << value;
    ASSERT_EQ(convert<s8>(double(value)), s8(std::clamp(nearest, -128.0F, 127.0F))) << value;
    ASSERT_EQ(convert<u8>(value), u8(std::clamp(nearest, 0.0F, 255.0F))) << value;
  }
  EXPECT_EQ(convert<int>(3e9F), INT_MAX);
  EXPECT_EQ(convert<int>(2147483647.5), INT_MAX);
  EXPECT_EQ(convert<int>(-INFINITY), INT_MIN);
  EXPECT_EQ(convert<int>(NAN), 0);
  EXPECT_EQ(convert<int>(8388609.0F), 8388609);
  EXPECT_EQ(convert<int>(i64{1} << 32 | 5), 5);
  EXPECT_EQ(convert<s8>(-300), -128);
  EXPECT_EQ(float(convert<e4m3>(1e9F)), 448);
  EXPECT_EQ(float(convert<e5m2>(-INFINITY)), -57344);
  EXPECT_TRUE(std::isnan(float(convert<e4m3>(NAN))));
}

TEST(TileOrder, CoversEveryKTileOfEveryTileOnce) {
  for (const u32 rows : {1, 5, 16, 19})
    for (const u32 band : {1U, std::min(rows, 8U), rows}) {
      const detail::TileOrder order(rows, 3, band, 2, 7, 3);
      std::multiset<std::array<int, 4>> seen, expected;
      for (u32 unit = 0; unit < order.units; ++unit)
        for (int k = order[unit].k_begin; k < order[unit].k_end; ++k)
          seen.insert({order[unit].batch, order[unit].row, order[unit].column, k});
      for (int i = 0; i < int(rows) * 2 * 3 * 7; ++i) expected.insert({i % 2, i / 42, i / 2 % 3, i / 6 % 7});
      EXPECT_EQ(seen, expected) << rows << " rows in bands of " << band;
    }
}

std::vector<const char*> bytes_of(const Tensor& tensor) {
  std::vector<const char*> bytes;
  for (i64 index = 0; index < detail::product(tensor.shape); ++index) {
    i64 offset = 0, rest = index;
    for (int i = 0; i < tensor.shape.size(); rest /= tensor.shape[i++])
      offset += rest % tensor.shape[i] * tensor.strides[i];
    for (int byte = 0; byte < size_of(tensor.dtype); ++byte)
      bytes.push_back(static_cast<const char*>(tensor.data) + offset * size_of(tensor.dtype) + byte);
  }
  std::ranges::sort(bytes);
  return bytes;
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937 random(2);
  std::vector<float> memory(1000);
  const auto random_view = [&] {
    Tensor view(&memory[480 + random() % 40], random() % 2 == 0 ? DType::f16 : DType::f32, {}, {});
    for (u32 rank = random() % 4; rank > 0; --rank) {
      view.shape.push_back(i64(random() % 4) + 1);
      view.strides.push_back(i64(random() % 41) - 20);
    }
    return view;
  };
  for (int i = 0; i < 20000; ++i) {
    const Tensor x = random_view(), y = random_view();
    const auto of_x = bytes_of(x), of_y = bytes_of(y);
    ASSERT_EQ(detail::may_overlap(x, y), std::ranges::find_first_of(of_x, of_y) != of_x.end()) << i;
    ASSERT_EQ(detail::may_overlap_itself(x), std::ranges::adjacent_find(of_x) != of_x.end()) << x.shape << x.strides;
  }
}

}  // namespace
}  // namespace estoc::test
