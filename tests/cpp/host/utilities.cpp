// The utilities that other tests rely on, against literal values.
#include <set>

#include <estoc/host/testing.hpp>

#include "../helpers/support.hpp"

namespace estoc::test {
namespace {

template <class T, Layout layout = Layout::row_major>
HostTensor<T, layout> tensor_of(int rows, int columns, std::vector<detail::Widest<T>> values) {
  HostTensor<T, layout> tensor(rows, columns, i64(values.size()) / rows / columns);
  for_each_coordinate(tensor, [&, next = values.begin()](Coordinate at) mutable { tensor[at] = T(*next++); });
  return tensor;
}

template <class View> std::string printed(const View& view) { return detail::text(view); }

__global__ void negate_nibbles(Matrix<s4, Layout::column_major> matrix) {
  for (int batch = 0; batch < matrix.batches; ++batch)
    for (int row = 0; row < matrix.rows; ++row) matrix[{batch, row, 0}] = s4(-s4(matrix[{batch, row, 0}]));
}

TEST(HostTensor, PacksAndMakesTheRoundTrip) {
  auto tensor = tensor_of<s4, Layout::column_major>(3, 1, {1, -2, 3, 4, 5, -7});
  EXPECT_EQ(tensor.data[0].bits, 0xe1);
  EXPECT_TRUE(throws<ArgumentError>([&] { tensor.to_host(); }, {"no copy on the device"}));
  launch<negate_nibbles>({}, tensor.to_device());
  EXPECT_EQ(printed(tensor), "1\n-2\n3\n\n4\n5\n-7\n");
  auto moved = std::move(tensor);
  EXPECT_EQ(printed(moved.to_host()), "-1\n2\n-3\n\n-4\n-5\n7\n");
}

TEST(HostTensor, StartsAsZerosAndMayBeEmpty) {
  EXPECT_EQ(printed(HostTensor<Complex<float>>(1, 2)), "(0,0), (0,0)\n");
  HostTensor<f16> empty(0, 5);
  EXPECT_EQ(empty.to_device().columns, 5);
  EXPECT_EQ(printed(empty.to_host()), "");
  EXPECT_TRUE(throws<ArgumentError>([] { HostTensor<f16>(-1, 5); }, {"negative"}));
}

TEST(HostTensor, ANewCopyOnTheDeviceShowsNoOldMemory) {
  auto tensor = tensor_of<float, Layout::row_major>(1, 2, {3, 4});
  tensor.device();
  fill(tensor, 9);
  tensor.device();
  EXPECT_EQ(printed(tensor.to_host()), "3, 4\n");
}

TEST(Fill, DependsOnTheSeedAndNotOnTheLayout) {
  const HostTensor<bf16> by_rows(5, 7, 2);
  const HostTensor<bf16, Layout::column_major> by_columns(5, 7, 2);
  fill_uniform(by_rows, 1);
  fill_uniform(by_columns, 1);
  EXPECT_TRUE(compare(by_rows, by_columns));
  fill_uniform(by_columns, 2);
  EXPECT_GT(compare(by_rows, by_columns).mismatches, 60);
}

TEST(Fill, HasTheMomentsAskedFor) {
  const HostTensor<Complex<double>> tensor(100, 100);
  const auto expect_moments = [&](double mean, double variance) {
    Complex<double> sum = 0, squares = 0;  // the imaginary part of a square is twice the parts' product
    double norms = 0;
    for_each_coordinate(tensor, [&](Coordinate at) {
      const Complex<double> z = tensor[at] - Complex(mean, mean);
      sum += z, squares += z * z, norms += (z * conj(z)).real();
    });
    EXPECT_LT(std::hypot(sum.real(), sum.imag()) / 1e4, 0.1);
    EXPECT_NEAR(norms / 2e4, variance, 0.2);
    EXPECT_NEAR(squares.imag() / 2e4, 0, 0.2);
  };
  fill_uniform(tensor, 1, 2, 8);
  expect_moments(5, 3);
  fill_gaussian(tensor, 1, -3, 2);
  expect_moments(-3, 4);
}

TEST(Fill, IntegersReachBothEndsAndLeaveGapsAlone) {
  const HostTensor<s4> tensor(64, 3);
  fill(tensor, 7);
  fill_integers(row_major(tensor.data, 64, 2, 3), 1, -2, 1);
  std::set<int> seen[3];
  for_each_coordinate(tensor, [&](Coordinate at) { seen[at.column].insert(s4(tensor[at])); });
  EXPECT_EQ(seen[1], (std::set{-2, -1, 0, 1}));
  EXPECT_EQ(seen[2], std::set{7});
  EXPECT_TRUE(throws<ArgumentError>([&] { fill_integers(tensor, 1, 2, 1); }, {"swap"}));
}

template <class T> bool poison_is_nan() {
  const HostTensor<T> tensor(1, 1);
  poison(tensor);
  return !compare(tensor, tensor, {.absolute = 1e30});
}

TEST(Fill, PoisonMatchesNothing) {
  EXPECT_TRUE(poison_is_nan<f16>() && poison_is_nan<e4m3>() && poison_is_nan<tf32>());
  EXPECT_TRUE(poison_is_nan<Complex<float>>());
  const HostTensor<s8> bytes(1, 2);
  poison(bytes);
  EXPECT_EQ(printed(bytes), "90, 90\n");
}

TEST(Compare, FindsTheFirstMismatch) {
  const auto expected = tensor_of<double>(2, 2, {0, INFINITY, 3, 4, 5, 6, 100, 8});
  const auto actual = tensor_of<f16, Layout::column_major>(2, 2, {-0.0, INFINITY, 3, 4, 5, 6.5, 101, 8});
  EXPECT_EQ(printed(compare(actual, expected)),
            "2 of 2 x 2 x 2 elements differ; the first, at batch 1, row 0, column 1, is 6.5 but should be 6");
  EXPECT_EQ(compare(actual, expected, {.absolute = 0.5}).first.row, 1);
  EXPECT_EQ(compare(actual, expected, {.relative = 0.01}).mismatches, 1);
  EXPECT_TRUE(compare(actual, expected, {.absolute = 0.45, .relative = 0.01}));
  actual[{0, 0, 1}] = f16(1);
  EXPECT_FALSE(compare(actual, expected, {.relative = 1}));
  EXPECT_EQ(compare(actual.batched(1), expected).message, "the shape is 1 x 2 x 2 but should be 2 x 2 x 2");
}

TEST(Reference, BroadcastsAndAppliesTheEpilogue) {
  const auto a = tensor_of<f16>(1, 2, {1, 2, 3, 4});
  const auto b = tensor_of<float, Layout::column_major>(2, 2, {5, 6, 7, 8});
  const HostTensor<s8> d(1, 2, 2);
  reference_gemm(a, b, d, [](double sum, Coordinate at) { return sum + 100 * at.column; });
  EXPECT_EQ(printed(d), "19, 122\n\n43, 127\n");
  EXPECT_TRUE(throws<ArgumentError>([&] { reference_gemm(b, a, d); }, {"M x K"}));
  EXPECT_TRUE(throws<ArgumentError>([&] { reference_gemm(a, b, d.batched(1)); }, {"batches"}));
}

TEST(Reference, MultipliesComplexNumbers) {
  const HostTensor<Complex<float>> d(1, 1);
  reference_gemm(tensor_of<Complex<float>>(1, 2, {{1, 2}, {0, 1}}), tensor_of<Complex<float>>(2, 1, {{3, 4}, {0, 1}}),
                 d);
  EXPECT_EQ(printed(d), "(-6,10)\n");
}

TEST(Reference, CombinesIntegersEveryWay) {
  const HostTensor<int> d(1, 1);
  const auto a = tensor_of<b1>(1, 5, {1, 1, 0, 0, 1}), b = tensor_of<b1>(5, 1, {1, 0, 1, 0, 0});
  reference_gemm<arch::Combine::xor_count>(a, b, d);
  EXPECT_EQ(*d.data, 3);
  reference_gemm<arch::Combine::and_count>(a, b, d);
  EXPECT_EQ(*d.data, 1);

  const HostTensor<s8> row(1, 1 << 17);
  fill(row, -128);
  const auto column = column_major(row.data, row.columns, 1);
  reference_gemm(row, column, d);
  EXPECT_EQ(*d.data, INT_MIN);
  reference_gemm<arch::Combine::saturate>(row, column, d);
  EXPECT_EQ(*d.data, INT_MAX);
}

}  // namespace
}  // namespace estoc::test
