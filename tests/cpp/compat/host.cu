// The names that need no kernel.
#include <cutlass/core_io.h>
#include <cutlass/epilogue/thread/activation.h>
#include <cutlass/layout/tensor_op_multiplicand_sm80.h>
#include <cutlass/numeric_conversion.h>
#include <cutlass/subbyte_reference.h>
#include <cutlass/util/command_line.h>
#include <cutlass/util/host_tensor.h>
#include <cutlass/util/reference/device/tensor_compare.h>
#include <cutlass/util/reference/device/tensor_fill.h>
#include <cutlass/util/reference/host/gemm.h>
#include <cutlass/util/reference/host/tensor_fill.h>
#include <gtest/gtest.h>
#include <hip/hip_runtime.h>
#include <hytlass/numeric_types.h>

#include <cutlass/util/packed_stride.hpp>
#include <set>

namespace compat_host_test {

using namespace cutlass;
using namespace cutlass::layout;
using namespace cutlass::reference::host;
using estoc::detail::text;

static_assert(std::is_same_v<hytlass::half_t, half_t> && std::is_trivial_v<AlignedBuffer<half_t, 8>>);
static_assert(sizeof(AlignedBuffer<int4b_t, 64>) == 32 && sizeof_bits<uint1b_t>::value == 1);

TEST(CompatHost, NarrowFloatsRoundEachStepAndCompareByValue) {
  EXPECT_EQ(float(half_t(2048) + half_t(1) + half_t(1)), 2048);
  EXPECT_EQ(float(-half_t(3) * half_t(0.5) / half_t(2.0F) - half_t(1)), -1.75);
  EXPECT_EQ(half_t(2048) + 1.0F, 2049);
  EXPECT_TRUE(half_t::bitcast(0x8000) == half_t(0));
  EXPECT_EQ(float_e4m3_t(1000).raw(), 0x7e);
}

TEST(CompatHost, LayoutsGiveTheUsualOffsets) {
  EXPECT_EQ(RowMajor(10)({3, 4}), 34);
  EXPECT_EQ(ColumnMajor(10)({3, 4}), 43);
  EXPECT_EQ(RowMajorInterleaved<4>::packed({8, 5})({6, 3}), 20 + 3 * 4 + 2);
  EXPECT_EQ(ColumnMajorInterleaved<4>::packed({5, 8})({3, 6}), 20 + 3 * 4 + 2);
  EXPECT_EQ(RowMajorInterleaved<4>::packed({7, 5}).capacity({7, 5}), 40);
}

template <int crosswise> void expect_dense_and_free_of_conflicts() {
  const auto layout = RowMajorTensorOpMultiplicandCrosswise<16, crosswise>::packed({16, 128});
  std::set<std::int64_t> offsets;
  for (int k = 0; k < 128; ++k) {
    std::set<std::int64_t> banks;
    for (int row = 0; row < 16; ++row) offsets.insert(layout({row, k}));
    for (int row = 8; row < 16; ++row) banks.insert(layout({row, k}) / 8 % 8);
    EXPECT_EQ(banks.size(), 8U);
  }
  EXPECT_EQ(offsets.size(), 16U * 128);
  EXPECT_EQ(*offsets.rbegin(), 16 * 128 - 1);
}

TEST(CompatHost, CrosswiseLayoutsAreDenseAndFreeOfBankConflicts) {
  expect_dense_and_free_of_conflicts<16>();
  expect_dense_and_free_of_conflicts<32>();
  expect_dense_and_free_of_conflicts<128>();
}

TEST(CompatHost, ReservedStorageIsCopiedWhole) {
  HostTensor<int4b_t, ColumnMajor> tensor({2, 2}, false);
  tensor.reserve(8);
  EXPECT_EQ(tensor.capacity(), 4);
  BlockFillSequential(tensor.host_data(), 8, int4b_t(1), int4b_t(3));
  tensor.sync_device();
  TensorFillIdentity(tensor.host_view(4));
  EXPECT_EQ(text(tensor.host_view(4)), "1, 0\n0, 1\n");
  tensor.sync_host();
  EXPECT_EQ(hipDeviceSynchronize(), hipSuccess);
  EXPECT_EQ(text(tensor.extent(), ':', tensor.host_view(4)), "2, 2:7, -7\n-8, -6\n");
}

TEST(CompatHost, UniformFillTakesTheMaximumFirstAndKeepsBits) {
  HostTensor<float, RowMajor> tensor({16, 16}, false), copy({16, 16}, false);
  TensorFillRandomUniform(tensor.host_view(), 1, 2, 1, 1);
  EXPECT_EQ(std::set(tensor.host_data(), tensor.host_data() + 256), (std::set{1.0F, 1.5F, 2.0F}));
  EXPECT_FALSE(TensorEquals(tensor.host_view(), copy.host_view()));
  TensorCopy(copy.host_view(), tensor.host_view());
  EXPECT_TRUE(TensorEquals(tensor.host_view(), copy.host_view()));
}

TEST(CompatHost, ReferenceAccumulatesInTheComputeTypeAndScales) {
  HostTensor<half_t, RowMajor> a({1, 4}, false), b({4, 1}, false), c({1, 1}, false);
  TensorFill(a.host_view(), half_t(1));
  TensorFill(b.host_view(), half_t(1));
  TensorFill(c.host_view(), half_t(3));
  Gemm<half_t, RowMajor, half_t, RowMajor, half_t, RowMajor, float, half_t>()(
      {1, 1, 3}, 0.5F, a.host_ref(), b.host_ref(), -2.0F, c.host_ref(), half_t(2047));
  EXPECT_EQ(float(c.at({0, 0})), 1018);
}

TEST(CompatHost, CommandLineKeepsWhatIsNotGiven) {
  const char* words[] = {"program", "--m=3", "--m=5", "7", "--alpha=0.5", "--check", "--fast=false", "--sizes=1,20"};
  const CommandLine line(8, words);
  int m = 0, n = 9, k = 0, first = 0;
  half_t alpha(0);
  bool check = false, fast = true;
  std::vector<int> sizes{4};
  line.get_cmd_line_argument("m", m);
  line.get_cmd_line_argument("n", n);
  line.get_cmd_line_argument("k", k, 11);
  line.get_cmd_line_argument(std::size_t(0), first);
  line.get_cmd_line_argument("alpha", alpha);
  line.get_cmd_line_argument("check", check);
  line.get_cmd_line_argument("fast", fast);
  line.get_cmd_line_arguments("sizes", sizes);
  EXPECT_EQ(std::tuple(m, n, k, first, float(alpha), check, fast), std::tuple(5, 9, 11, 7, 0.5F, true, false));
  EXPECT_EQ(sizes, (std::vector{1, 20}));
  EXPECT_FALSE(line.check_cmd_line_flag("help"));
}

TEST(CompatHost, DeviceFillsAndComparisons) {
  DeviceAllocation<half_t> x(100);
  reference::device::BlockFillRandomUniform(x.get(), x.size(), 1, half_t(2), half_t(-1), 0);
  std::vector<half_t> values(100);
  x.copy_to_host(values.data());
  EXPECT_EQ(std::set<float>(values.begin(), values.end()), (std::set{-1.0F, 0.0F, 1.0F, 2.0F}));
  EXPECT_THROW(x.copy_from_host(values.data(), 101), estoc::ArgumentError);

  const DeviceAllocation<half_t> y = x;  // NOLINT(performance-unnecessary-copy-initialization)
  EXPECT_TRUE(reference::device::BlockCompareEqual(x.get(), y.get(), 100));
  reference::device::BlockFillSequential(x.get() + 99, 1, half_t(0), half_t(100));
  EXPECT_FALSE(reference::device::BlockCompareEqual(x.get(), y.get(), 100));
  reference::device::BlockFillSequential(y.get() + 99, 1, half_t(0), half_t(101));
  EXPECT_TRUE(reference::device::BlockCompareRelativelyEqual(x.get(), y.get(), 100, 0.01, 0.1));
  EXPECT_FALSE(reference::device::BlockCompareRelativelyEqual(x.get(), y.get(), 100, 0.001, 0.1));

  HostTensor<float, RowMajor> padded({2, 2}, RowMajor(3));
  BlockFill(padded.host_data(), 6, 7);
  padded.sync_device();
  reference::device::TensorFill(padded.device_view(), 3.0F);
  padded.sync_host();
  EXPECT_EQ(std::vector(padded.host_data(), padded.host_data() + 6), (std::vector<float>{3, 3, 7, 3, 3, 7}));
  EXPECT_EQ(TensorNorm(padded.host_view()), 6);
}

TEST(CompatHost, FunctorsAndConversionsOfArrays) {
  using Four = Array<float, 4>;
  const auto listed = [](const auto& array) { return std::vector<float>(array.begin(), array.end()); };
  const Four x{{-200, -0.5F, 2.5F, 3.5F}};
  EXPECT_EQ(listed(multiply_add<Four>()(2.0F, x, x + 1.0F)), (std::vector{-599.0F, -0.5F, 8.5F, 11.5F}));
  EXPECT_EQ(listed(NumericArrayConverter<int8_t, float, 4>()(x)), (std::vector<float>{-128, 0, 2, 4}));
  EXPECT_EQ(listed(epilogue::thread::ReLu<Four>()(x)), (std::vector{0.0F, 0.0F, 2.5F, 3.5F}));
  EXPECT_EQ(listed(epilogue::thread::LeakyReLU<Four>()(x, 0.5F)), (std::vector{-100.0F, -0.25F, 2.5F, 3.5F}));
  EXPECT_EQ(listed(epilogue::thread::Clamp<Four>()(x, -1, 3)), (std::vector{-1.0F, -0.5F, 2.5F, 3.0F}));
  EXPECT_EQ(maximum<float>()(NAN, 1.0F), 1);
  EXPECT_TRUE(std::isnan(maximum_with_nan_propagation<float>()(1.0F, NAN)));
}

TEST(CompatHost, CuteShapesAndPackedStrides) {
  const auto [m, n, k, batches] = cute::append<4>(cute::make_shape(5, 6, cute::_7{}), 1);
  EXPECT_EQ(std::tuple(m, n, int(k), batches), std::tuple(5, 6, 7, 1));
  static_assert(cute::size(cute::Shape<cute::_2, cute::_4, cute::_1>{}) == 8);
  EXPECT_TRUE(make_cute_packed_stride(gemm::TagToStrideA_t<RowMajor>{}, {5, 7, 2}) == cute::make_stride(7, 1, 35));
  EXPECT_TRUE(make_cute_packed_stride(gemm::TagToStrideB_t<RowMajor>{}, {6, 7, 1}) == cute::make_stride(1, 6, 0));
}

}  // namespace compat_host_test
