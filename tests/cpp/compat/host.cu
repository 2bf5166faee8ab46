// The names that need no kernel.
#include <cutlass/core_io.h>
#include <cutlass/layout/tensor_op_multiplicand_sm80.h>
#include <cutlass/subbyte_reference.h>
#include <cutlass/util/host_tensor.h>
#include <cutlass/util/reference/host/gemm.h>
#include <cutlass/util/reference/host/tensor_fill.h>
#include <gtest/gtest.h>
#include <hip/hip_runtime.h>
#include <hytlass/numeric_types.h>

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

}  // namespace compat_host_test
