// Row reductions of a warp's accumulators, under the lane maps of the tensor cores and of Simt.
#include <numeric>

#include <estoc/tile/warp_mma.hpp>

#include "../helpers/kernel_support.hpp"

namespace estoc::test {
namespace {

// Every lane writes its row's sum in place of each of its values.
template <class Sums> __global__ void sum_rows(typename Sums::Element* out, const typename Sums::Element* in) {
  Sums sums;
  sums.for_each([&](auto& value, int row, int column) { value = in[row * Sums::columns + column]; });
  ESTOC_UNROLL
  for (int i = 0; i < Sums::own_rows; ++i) {
    const auto sum = sums.reduce_row(i, [](auto x, auto y) { return x + y; });
    for (auto& value : sums.values[i]) value = sum;
  }
  sums.store(row_major(out, Sums::rows, Sums::columns), {0, 0, 0});
}

template <class Instruction> void check_row_sums() {
  constexpr int rows = 32, columns = 48;
  using Sums = typename WarpMma<Instruction, rows, columns>::Sums;
  using T = typename Sums::Element;
  const std::vector<T> values = random_integers<T>(rows * columns, 1, 1000);
  const DeviceBuffer in(values);
  EXPECT_EQ((results_of<sum_rows<Sums>, T>(values.size(), {.block = {warp_size}}, in.data())),
            tabulate<T>(values.size(), [&](u32 i) {
              const T* row = &values[i - i % columns];
              return std::accumulate(row, row + columns, T(0));
            }));
}

TEST(WarpLayer, RowReductions) {
  check_row_sums<BestInstruction<f16>>();
  check_row_sums<Simt<double>>();
}

}  // namespace
}  // namespace estoc::test
