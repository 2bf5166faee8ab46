// Arithmetic that is easier to check exhaustively than through a product.
#include <algorithm>
#include <set>

#include <estoc/core/overlap.hpp>
#include <estoc/schedule/tile_order.hpp>

#include "support.hpp"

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

TEST(TileOrder, CoversEveryStepOfEveryTileOnce) {
  for (const u32 rows : {1, 5, 16, 19})
    for (const u32 band : {1U, std::min(rows, 8U), rows}) {
      const detail::TileOrder order(rows, 3, band, 2, 7, 3);
      std::multiset<std::array<int, 4>> seen, expected;
      for (u32 unit = 0; unit < order.units; ++unit)
        for (int k = order[unit].k_begin; k < order[unit].k_end; ++k)
          seen.insert({order[unit].problem, order[unit].row, order[unit].column, k});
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
