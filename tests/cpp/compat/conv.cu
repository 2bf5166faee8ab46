// ImplicitGemmConvolution, ReduceSplitK and the reference convolutions.
#include <cutlass/conv/device/implicit_gemm_convolution.h>
#include <cutlass/conv/kernel/default_conv2d_dgrad.h>
#include <cutlass/conv/kernel/default_conv2d_fprop.h>
#include <cutlass/conv/kernel/default_conv2d_wgrad.h>
#include <cutlass/reduction/device/reduce_split_k.h>
#include <cutlass/util/reference/device/convolution.h>
#include <cutlass/util/reference/host/tensor_fill.h>

#include "support.hpp"

namespace compat_conv_test {

using namespace cutlass;
using namespace cutlass::conv;
using gemm::GemmShape, layout::TensorNHWC;
using Linear = epilogue::thread::LinearCombination<float, 4, float, float>;

template <template <class, class, class, class, class, class, class, class, class, class, class, class, class, class,
                    int, class, IteratorAlgorithm, StrideSupport, int, int> class Default,
          class T, class Class>
using Conv = device::ImplicitGemmConvolution<typename Default<
    T, TensorNHWC, T, TensorNHWC, float, TensorNHWC, float, Class, arch::Sm80, GemmShape<64, 64, 32>,
    GemmShape<32, 32, 32>, GemmShape<16, 8, 16>, Linear, gemm::threadblock::GemmIdentityThreadblockSwizzle<>, 2,
    arch::OpMultiplyAdd, IteratorAlgorithm::kOptimized, StrideSupport::kStrided, 4, 4>::Kernel>;
using Fprop = Conv<kernel::DefaultConv2dFprop, half_t, arch::OpClassTensorOp>;
using Dgrad = Conv<kernel::DefaultConv2dDgrad, float, arch::OpClassSimt>;
using Wgrad = Conv<kernel::DefaultConv2dWgrad, half_t, arch::OpClassTensorOp>;

// With `gap` elements after each pixel.
template <class T> HostTensor<T, TensorNHWC> random_tensor(Tensor4DCoord extent, int gap, int seed) {
  HostTensor<T, TensorNHWC> tensor(extent, TensorNHWC::packed(extent + make_Coord(0, 0, 0, gap)));
  reference::host::BlockFillRandomUniform(tensor.host_data(), tensor.size(), seed, 4, -4, 0);
  tensor.sync_device();
  return tensor;
}

template <class Conv> struct Problem {
  static constexpr Operator pass = Conv::kConvolutionalOperator;
  using T = typename Conv::ElementA;
  Conv2dProblemSize size;
  int gap = 0;
  Tensor4DCoord extent = implicit_gemm_tensor_c_extent(pass, size);
  HostTensor<T, TensorNHWC> a = random_tensor<T>(implicit_gemm_tensor_a_extent(pass, size), gap, 1),
                            b = random_tensor<T>(implicit_gemm_tensor_b_extent(pass, size), gap, 2);
  HostTensor<float, TensorNHWC> c = random_tensor<float>(extent, gap, 3), d = random_tensor<float>(extent, gap, 4);

  // All of D's memory, after 2 * sum + beta * C. It scatters each term, where the references gather them.
  std::vector<float> expected(float beta, TensorNHWC layout_of_c) {
    std::vector<float> result(d.host_data(), d.host_data() + d.size());
    for_each(extent, [&](Tensor4DCoord at) { result[d.offset(at)] = beta * c.host_data()[layout_of_c(at)]; });
    const bool flips = size.mode == Mode::kConvolution;
    for_each(size.output_extent(), [&](Tensor4DCoord y) {
      for_each({1, size.R, size.S, size.C / size.groups}, [&](Tensor4DCoord tap) {
        const Tensor4DCoord w(y.c(), flips ? size.R - 1 - tap.h() : tap.h(), flips ? size.S - 1 - tap.w() : tap.w(),
                              tap.c());
        const Tensor4DCoord x(y.n(), y.h() * size.stride_h - size.pad_h + tap.h() * size.dilation_h,
                              y.w() * size.stride_w - size.pad_w + tap.w() * size.dilation_w,
                              y.c() / (size.K / size.groups) * (size.C / size.groups) + tap.c());
        if (x.h() < 0 || x.h() >= size.H || x.w() < 0 || x.w() >= size.W) return;
        const bool fprop = pass == Operator::kFprop, wgrad = pass == Operator::kWgrad;
        result[d.offset(fprop ? y : wgrad ? w : x)] += 2 * float(a.at(fprop ? x : y)) * b.at(wgrad ? x : w);
      });
    });
    return result;
  }

  std::vector<float> result() {
    d.sync_host();
    return {d.host_data(), d.host_data() + d.size()};
  }

  static void for_each(Tensor4DCoord all, auto visit) {
    for (int i = 0; i < all.product(); ++i)
      visit(Tensor4DCoord(i / all.c() / all.w() / all.h(), i / all.c() / all.w() % all.h(), i / all.c() % all.w(),
                          i % all.c()));
  }
};

const Conv2dProblemSize plain({2, 5, 6, 8}, {12, 3, 3, 8}, {2, 5, 6, 12});
const Conv2dProblemSize strided({1, 9, 11, 8}, {8, 3, 2, 8}, {1, 1, 2, 2}, {2, 3}, {1, 2}, Mode::kConvolution);
const Conv2dProblemSize cropped({1, 9, 8, 4}, {4, 2, 2, 4}, {0, 0, 0, 0}, {2, 1}, {1, 1}, {1, 2, 5, 4});
const Conv2dProblemSize grouped({1, 3, 4, 8}, {8, 3, 3, 4}, {1, 3, 4, 8}, Mode::kCrossCorrelation, 1, 2);
const Conv2dProblemSize sliced({1, 3, 3, 64}, {4, 3, 3, 64}, {1, 3, 3, 4}, Mode::kCrossCorrelation, 2);

template <class Conv> void check_convolutions() {
  for (int index = 0; const Conv2dProblemSize& size : {plain, strided, cropped, grouped, sliced}) {
    SCOPED_TRACE(index++);
    for (const int gap : {0, 4}) {
      const float beta = index == 1 && gap == 0 ? 0 : -3;
      Problem<Conv> p{size, gap};
      const TensorNHWC of_c = index % 2 == 0 && gap == 0 ? TensorNHWC() : p.c.layout();  // the first is a bias
      const std::vector<float> expected = p.expected(beta, of_c);
      ASSERT_EQ(
          Conv()({size, p.a.device_ref(), p.b.device_ref(), {p.c.device_data(), of_c}, p.d.device_ref(), {2, beta}}),
          Status::kSuccess);
      EXPECT_EQ(p.result(), expected);

      Problem<Conv> same{size, gap};
      reference::device::Conv2d(p.pass, size, p.a.device_ref(), p.b.device_ref(),
                                make_TensorRef(p.c.device_data(), of_c), same.d.device_ref(), 2.0F, beta);
      EXPECT_EQ(same.result(), expected);
    }
  }
}

TEST(CompatConv, Fprop) { check_convolutions<Fprop>(); }
TEST(CompatConv, Dgrad) { check_convolutions<Dgrad>(); }
TEST(CompatConv, Wgrad) { check_convolutions<Wgrad>(); }

TEST(CompatConv, FaultsComeBackAsStatus) {
  Problem<Fprop> p{plain};
  const auto status_with = [&](auto change) {
    Fprop::Arguments arguments(plain, p.a.device_ref(), p.b.device_ref(), {}, p.d.device_ref());
    change(arguments);
    return Fprop::can_implement(arguments);
  };
  EXPECT_EQ(status_with([](auto& /*good*/) {}), Status::kSuccess);
  EXPECT_EQ(status_with([](auto& bad) { bad.problem_size.groups = 3; }), Status::kErrorInvalidProblem);
  EXPECT_EQ(status_with([](auto& bad) { bad.problem_size.stride_h = 0; }), Status::kErrorInvalidProblem);
  EXPECT_EQ(status_with([](auto& bad) { bad.output_op.beta = 1; }), Status::kErrorInvalidProblem);
  EXPECT_EQ(status_with([](auto& bad) { bad.ref_D.reset(); }), Status::kErrorInvalidProblem);
}

TEST(CompatConv, AProgramAddsTheSlicesOfAParallelSplit) {
  using Reduce = reduction::device::ReduceSplitK<
      reduction::kernel::ReduceSplitK<MatrixShape<4, 128>, Linear, reduction::thread::ReduceAdd<float, float, 4>>>;
  Problem<Wgrad> p{plain};
  p.size.split_k_slices = 3;
  Wgrad::Arguments arguments(p.size, p.a.device_ref(), p.b.device_ref(), {}, {}, {1, 0}, SplitKMode::kParallel);
  ASSERT_EQ(Wgrad::can_implement(arguments), Status::kSuccess);
  const estoc::DeviceBuffer slices(std::vector<float>(Wgrad::get_workspace_size(arguments) / sizeof(float), NAN));
  arguments.ref_D.reset(slices.data(), p.d.layout());
  ASSERT_EQ(Wgrad()(arguments), Status::kSuccess);

  const std::vector<float> expected = p.expected(5, p.c.layout());
  const int pitch = p.d.stride(Wgrad::kTensorCStrideIdx);
  Reduce::Arguments sum(implicit_gemm_problem_size(p.pass, p.size).mn(), 3, p.d.size(), {slices.data(), pitch},
                        {p.d.device_data(), pitch}, {p.c.device_data(), pitch}, {2, 5});
  ASSERT_EQ(Reduce()(sum), Status::kSuccess);
  EXPECT_EQ(p.result(), expected);

  const estoc::DeviceBuffer three(std::vector<float>{1, 20, 300});
  ASSERT_EQ(Reduce()({{1, 1}, 3, 1, {three.data(), 1}, sum.destination, {}}), Status::kSuccess);
  EXPECT_EQ(p.result()[0], 321);
}

}  // namespace compat_conv_test
