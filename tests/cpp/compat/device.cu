// device::Gemm and GemmBatched, called as programs for CUTLASS call them.
#include <cutlass/epilogue/thread/linear_combination_clamp.h>
#include <cutlass/epilogue/thread/linear_combination_relu.h>
#include <cutlass/gemm/device/gemm.h>
#include <cutlass/gemm/device/gemm_batched.h>

#include "support.hpp"

#if !CUTLASS_ARCH_MMA_SM70_SUPPORTED || !CUTLASS_ARCH_MMA_SM75_SUPPORTED || !CUTLASS_ARCH_MMA_SM80_SUPPORTED || \
    !CUTLASS_ARCH_MMA_SM89_SUPPORTED || !CUTLASS_ARCH_MMA_SM90_SUPPORTED || !HYTLASS_ARCH_MMA_GFX928_SUPPORTED
#error "code under these guards would vanish"
#endif
#if defined(CUTLASS_ARCH_MMA_SM80_ENABLED) != \
    (defined(__CUDA_ARCH__) || (defined(ESTOC_EMULATED) && WARP_SIZE_GPU == 32))
#error "this guard must hold just where NVIDIA's device code is compiled"
#endif

namespace compat_device_test {

using namespace cutlass;
using namespace cutlass::layout;
using namespace cutlass::gemm;
using namespace cutlass::epilogue::thread;
template <class Gemm> using Problem = estoc::test::CompatProblem<Gemm>;

using Sgemm = device::Gemm<float, ColumnMajor, float, ColumnMajor, float, ColumnMajor>;

TEST(CompatDevice, DefaultsWithBetaZeroAndInPlace) {
  Problem<Sgemm> p{{130, 21, 19}};
  p.prepare([](double sum, estoc::Coordinate /*at*/) { return 2 * sum; });
  const float *a = p.a.to_device().data(), *b = p.b.to_device().data();
  float* d = p.d.to_device().data();
  Sgemm gemm;
  ASSERT_EQ(gemm({p.size, {a, 130}, {b, 19}, {d, 130}, {d, 130}, {2, 0}}), Status::kSuccess);
  p.d.expect_on_device(p.expected);

  p.prepare([](double sum, estoc::Coordinate /*at*/) { return -5 * sum; });
  ASSERT_EQ(gemm({p.size, {a, 130}, {b, 19}, {d, 130}, {d, 130}, {1, -3}}), Status::kSuccess);
  p.d.expect_on_device(p.expected);
}

TEST(CompatDevice, AlphaZeroLeavesNaNOut) {
  Problem<Sgemm> p{{9, 5, 7}};
  p.prepare([&](double /*sum*/, estoc::Coordinate at) { return 3 * p.c[at]; });
  estoc::poison(p.a);
  ASSERT_EQ(Sgemm()({p.size, p.a.to_device(), p.b.to_device(), p.c.to_device(), p.d.to_device(), {0, 3}}),
            Status::kSuccess);
  p.d.expect_on_device(p.expected);
}

TEST(CompatDevice, FaultsComeBackAsStatus) {
  Problem<Sgemm> p{{8, 8, 8}};
  const Sgemm::Arguments good(p.size, p.a.to_device(), p.b.to_device(), {}, p.d.to_device());
  EXPECT_EQ(Sgemm::can_implement(good), Status::kSuccess);
  const auto status_with = [&](auto change) {
    Sgemm::Arguments arguments = good;
    change(arguments);
    return cutlassGetStatusString(Sgemm()(arguments));
  };
  const char* invalid = "Error Invalid Problem";
  EXPECT_STREQ(status_with([](auto& bad) { bad.problem_size = {8, -1, 8}; }), invalid);
  EXPECT_STREQ(status_with([](auto& bad) { bad.epilogue.beta = 1; }), invalid);
  EXPECT_STREQ(status_with([](auto& bad) { bad.ref_A = bad.ref_D; }), invalid);
  EXPECT_STREQ(status_with([](auto& bad) { bad.split_k_slices = 2; }), invalid);
  EXPECT_STREQ(status_with([](auto& empty) { empty.problem_size = {0, 8, 8}; }), "Success");
  EXPECT_EQ(Sgemm().run(), Status::kErrorInvalidProblem);
}

TEST(CompatDevice, TensorOpWithBiasReluAndSplitK) {
  using Gemm = device::Gemm<half_t, RowMajor, half_t, ColumnMajor, half_t, RowMajor, float, arch::OpClassTensorOp,
                            arch::Sm80, GemmShape<32, 32, 32>, GemmShape<16, 32, 32>, GemmShape<16, 8, 16>,
                            LinearCombinationRelu<half_t, 8, float, float, ScaleType::NoBetaScaling>,
                            threadblock::GemmIdentityThreadblockSwizzle<2>, 3, 8, 8, true>;
  for (const int slices : {1, 3}) {
    Problem<Gemm> p{{70, 40, 100}};
    p.prepare([&](double sum, estoc::Coordinate at) { return std::max(sum / 2 + p.c[{0, 0, at.column}], 0.0); });
    const Gemm::Arguments arguments{p.size,          p.a.to_device(), p.b.to_device(), {p.c.to_device().data(), 0},
                                    p.d.to_device(), {0.5F},          slices};
    const estoc::DeviceBuffer<char> workspace(Gemm::get_workspace_size(arguments));
    Gemm gemm;
    ASSERT_EQ(gemm.initialize(arguments, workspace.data()), Status::kSuccess);
    ASSERT_EQ(gemm(), Status::kSuccess);
    p.d.expect_on_device(p.expected);
  }
}

TEST(CompatDevice, BatchedIntegersWithFactorsOnTheDevice) {
  using Gemm =
      device::GemmBatched<int8_t, RowMajor, int8_t, ColumnMajor, int8_t, RowMajor, int, arch::OpClassTensorOp,
                          arch::Sm80, GemmShape<32, 16, 64>, GemmShape<16, 16, 64>, GemmShape<16, 8, 32>,
                          LinearCombinationClamp<int8_t, 16, int, float>,
                          threadblock::GemmBatchedIdentityThreadblockSwizzle, 2, 16, 16, arch::OpMultiplyAddSaturate>;
  Problem<Gemm> p{{33, 17, 80}, 3};
  p.prepare([&](int sum, estoc::Coordinate at) { return 1.5 * sum - 2 * p.c[at]; });
  const estoc::DeviceBuffer factors(std::vector{1.5F, -2.0F});
  Gemm::Arguments arguments(p.size, p.a.to_device(), p.a.stride, p.b.to_device(), p.b.stride, p.c.to_device(),
                            p.c.stride, p.d.to_device(), p.d.stride, {factors.data(), factors.data() + 1}, 3);
  ASSERT_EQ(Gemm()(arguments), Status::kSuccess);
  p.d.expect_on_device(p.expected);

  arguments.problem_size = {1, 1, 1 << 17};
  EXPECT_EQ(Gemm::can_implement(arguments), Status::kErrorNotSupported);
}

// max(scale * sum, C), as a program would write it.
struct ScaledOrSource {
  using ElementOutput = float;
  using ElementAccumulator = float;
  using ElementCompute = float;
  using Fragment = Array<float, 2>;
  static constexpr int kCount = 2;
  struct Params {
    float scale = 1;
    bool has_source = false;
  };
  Params params;

  CUTLASS_HOST_DEVICE explicit ScaledOrSource(const Params& given) : params(given) {}
  [[nodiscard]] CUTLASS_HOST_DEVICE bool is_source_needed() const { return params.has_source; }
  CUTLASS_HOST_DEVICE Fragment operator()(const Fragment& sums) const {
    return multiplies<Fragment>()(sums, params.scale);
  }
  CUTLASS_HOST_DEVICE Fragment operator()(const Fragment& sums, const Fragment& c) const {
    Fragment result = maximum<Fragment>()((*this)(sums), c);
    if (params.scale == 0) result[1] = sums[0];
    return result;
  }
};

TEST(CompatDevice, AProgramsOwnEpilogueOverArrays) {
  using Gemm = device::Gemm<float, RowMajor, float, RowMajor, float, RowMajor, float, arch::OpClassSimt, arch::Sm80,
                            GemmShape<32, 32, 8>, GemmShape<32, 16, 8>, GemmShape<>, ScaledOrSource>;
  Problem<Gemm> p{{37, 34, 9}};
  p.prepare([&](double sum, estoc::Coordinate at) { return std::max<double>(sum / 4, p.c[at]); });
  Gemm::Arguments arguments(p.size, p.a.to_device(), p.b.to_device(), p.c.to_device(), p.d.to_device(), {0.25F, true});
  ASSERT_EQ(Gemm()(arguments), Status::kSuccess);
  p.d.expect_on_device(p.expected);

  p.prepare([](double sum, estoc::Coordinate /*at*/) { return 3 * sum; });
  ASSERT_EQ(Gemm()({p.size, arguments.ref_A, arguments.ref_B, {}, arguments.ref_D, {3, false}}), Status::kSuccess);
  p.d.expect_on_device(p.expected);

#if defined(ESTOC_EMULATED)  // a GPU's context would not survive the trap
  arguments.epilogue.scale = 0;
  EXPECT_THROW(Gemm()(arguments), estoc::KernelError);
#endif
}

}  // namespace compat_device_test
