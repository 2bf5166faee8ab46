// CUTLASS's conv::device::ImplicitGemmConvolution, and the kernels that it is given.
#pragma once

#include <estoc_compat/conv_problem.hpp>
#include <estoc_compat/dense_call.hpp>
#include <estoc_compat/device_kernel.hpp>
#include <estoc_compat/strided_copy.hpp>
#include <estoc_compat/threadblock_swizzle.hpp>

namespace cutlass {
namespace detail {

template <class Names, conv::Operator pass, conv::IteratorAlgorithm algorithm, conv::GroupMode groups>
struct ConvNames : Names {
  using ElementCompute = typename Names::EpilogueOutputOp::ElementCompute;
  static constexpr conv::Operator kConvolutionalOperator = pass;
  static constexpr conv::IteratorAlgorithm kIteratorAlgorithm = algorithm;
  static constexpr conv::GroupMode kGroupMode = groups;
  static constexpr int kConvDim = 2, kTensorCStrideIdx = pass == conv::Operator::kWgrad ? 2 : 0;
};

template <class Names> struct ConvKernel : Arithmetic<Names> {
  using Base = Arithmetic<Names>;
  static constexpr auto pass = Names::kConvolutionalOperator == conv::Operator::kFprop   ? estoc::ConvPass::fprop
                               : Names::kConvolutionalOperator == conv::Operator::kDgrad ? estoc::ConvPass::dgrad
                                                                                         : estoc::ConvPass::wgrad;
  static constexpr estoc::Layout source_layout = estoc::Layout::row_major;
  static constexpr GemmTraits traits =
      estoc::detail::conv_template_traits<Base::math, pass, typename Base::A, typename Base::B, typename Base::Source>(
          2);
  static constexpr Tiles wgmma = Base::template wgmma_tiles_for<traits, false>();
  static constexpr Tiles multistage = [] {
    using enum conv::IteratorAlgorithm;
    constexpr auto addressing = Names::kIteratorAlgorithm == kAnalytic ? estoc::Addressing::analytic
                                : Names::kIteratorAlgorithm == kOptimized || pass == estoc::ConvPass::wgrad
                                    ? estoc::Addressing::optimized
                                    : estoc::Addressing::few_channels;
    constexpr Config own = Base::template multistage_config<traits, addressing>();
    return Tiles{own, own};
  }();
};

template <class Names> struct ConvArguments {
  using Params = typename Names::EpilogueOutputOp::Params;

  conv::Conv2dProblemSize problem_size;
  typename Names::TensorRefA ref_A;
  typename Names::TensorRefB ref_B;
  typename Names::TensorRefC ref_C;
  typename Names::TensorRefD ref_D;
  Params output_op;
  conv::SplitKMode split_k_mode = conv::SplitKMode::kSerial;

  ConvArguments() = default;
  ConvArguments(const conv::Conv2dProblemSize& size, decltype(ref_A) a = {}, decltype(ref_B) b = {},
                decltype(ref_C) c = {}, decltype(ref_D) d = {}, Params params = {},
                conv::SplitKMode mode = conv::SplitKMode::kSerial)
      : problem_size(size), ref_A(a), ref_B(b), ref_C(c), ref_D(d), output_op(params), split_k_mode(mode) {}
};

template <class Bits> struct ClearElement {
  void* data;
  i64 batch_stride, pitch;
  ESTOC_DEVICE void operator()(estoc::Coordinate at) const {
    static_cast<Bits*>(data)[at.batch * batch_stride + at.row * pitch + at.column] = 0;
  }
};

// The templates take dense arrays and correlate. So an array with gaps, or a filter that is flipped, goes through a
// copy.
template <class Names> class ConvCall {
 public:
  explicit ConvCall(const ConvArguments<Names>& is)
      : function_(function_with<Function>(is.output_op, is.ref_C.good())),
        max_slices_(is.problem_size.split_k_slices),
        empty_slices_(is.split_k_mode == conv::SplitKMode::kParallel ? max_slices_ - 1 : 0) {
    using namespace estoc::detail;
    const conv::Conv2dProblemSize& size = is.problem_size;
    require(max_slices_ >= 1 && size.groups >= 1 && size.C % size.groups == 0, Status::kErrorInvalidProblem);
    // CUTLASS gives the output's size in place of the padding after the image, which can be less than none.
    const i64 below = i64(size.P - 1) * size.stride_h + i64(size.R - 1) * size.dilation_h + 1 - size.pad_h - size.H;
    const i64 right = i64(size.Q - 1) * size.stride_w + i64(size.S - 1) * size.dilation_w + 1 - size.pad_w - size.W;
    parameters_ = {.stride = {size.stride_h, size.stride_w},
                   .padding = {size.pad_h, size.pad_w},
                   .padding_after = {below > -size.stride_h ? std::max(below, 0LL) : below,
                                     right > -size.stride_w ? std::max(right, 0LL) : right},
                   .dilation = {size.dilation_h, size.dilation_w},
                   .groups = size.groups};
    const bool flips = size.mode == conv::Mode::kConvolution, is_wgrad = pass == conv::Operator::kWgrad;
    a_ = tensor_of(is.ref_A, implicit_gemm_tensor_a_extent(pass, size), false);
    b_ = tensor_of(is.ref_B, implicit_gemm_tensor_b_extent(pass, size), flips && !is_wgrad);
    c_ = tensor_of(is.ref_C, implicit_gemm_tensor_c_extent(pass, size), flips && is_wgrad);
    d_ = tensor_of(is.ref_D, implicit_gemm_tensor_c_extent(pass, size), flips && is_wgrad);
    require(empty_slices_ == 0 || estoc::detail::is_dense(d_), Status::kErrorInvalidProblem);
    const Problem problem = describe(a_, b_, d_);
    check_gpu_extents(problem);
    check_saturation<Kernel>(problem.k());
    check_distinct_elements(d_, "D");
    if (!function_.has_c) return;
    check_view("C", c_);
    check_apart("C", c_, true, d_, "D");
  }

  void launch(TemplateStream stream) const {
    using namespace estoc::detail;
    if (product(d_.shape) == 0) return;
    std::optional<DenseArray> copies[4];
    const auto dense = [&]<class T>(const estoc::Tensor& array, int index, T* /*type*/) -> const estoc::Tensor& {
      if (estoc::detail::is_dense(array)) return array;
      stream.repeat = nullptr;
      const estoc::Tensor& copy = copies[index].emplace(array, stream.handle).tensor();
      if (&array != &d_) copy_strided<sizeof(T)>(array, copy, nullptr, stream);
      return copy;
    };
    const estoc::Tensor &a = dense(a_, 0, static_cast<A*>(nullptr)), &b = dense(b_, 1, static_cast<B*>(nullptr)),
                        &d = dense(d_, 2, static_cast<D*>(nullptr));
    if (empty_slices_ != 0) {
      stream.repeat = nullptr;
      const i64 count = product(d_.shape), channels = d_.shape[3];
      for_each_element(
          empty_slices_, count / channels, channels,
          ClearElement<BitsOf<sizeof(D)>>{static_cast<D*>(const_cast<void*>(d_.data)) + count, count, channels},
          stream);
    }
    Problem problem = describe(a, b, d);
    // A bias has strides of 0, which dw's rows cannot express.
    const bool is_bias = (c_.strides[0] | c_.strides[1] | c_.strides[2]) == 0 && pass != conv::Operator::kWgrad;
    if (function_.has_c)
      problem.epilogue.sources.push_back(
          as_channels_last(is_bias ? c_ : dense(c_, 3, static_cast<D*>(nullptr)), estoc::ConvLayout::nhwc));
    else
      add_source(problem, {nullptr, d.dtype});
    function_.add_sources(problem);
    function_.check(stream.handle);
    // dw is small and its sums are long, so wgrad always splits them.
    KernelChoice<Kernel, Function>(problem, function_, stream)
        .launch(function_.has_c, pass == conv::Operator::kWgrad ? INT_MAX : max_slices_);
    if (&d != &d_) copy_strided<sizeof(D)>(d, d_, nullptr, stream);
  }

 private:
  using Kernel = ConvKernel<Names>;
  using Function = FunctionOf<Names>;
  using A = typename Kernel::A;
  using B = typename Kernel::B;
  using D = typename Kernel::Source;
  static constexpr conv::Operator pass = Names::kConvolutionalOperator;

  template <class Ref> static estoc::Tensor tensor_of(Ref ref, Tensor4DCoord extent, bool flips) {
    const i64 sign = flips ? -1 : 1;
    if (flips && ref.good()) ref.add_coord_offset({0, extent.h() - 1, extent.w() - 1, 0});
    return {ref.data(),
            estoc::dtype_of<Input<std::remove_const_t<typename Ref::Element>>>,
            {extent.n(), extent.h(), extent.w(), extent.c()},
            {ref.stride(2), sign * ref.stride(1), sign * ref.stride(0), 1}};
  }

  [[nodiscard]] Problem describe(const estoc::Tensor& a, const estoc::Tensor& b, const estoc::Tensor& d) const {
    return estoc::detail::conv_problem<Config{}, Kernel::math, Kernel::pass, A, B, D>({a, b, d}, 2, parameters_,
                                                                                      /*may_crop=*/true);
  }

  Function function_;
  int max_slices_;
  int empty_slices_;  // with SplitKMode::kParallel, D is an array of slices, whose first gets the whole sum
  estoc::ConvParameters parameters_;
  estoc::Tensor a_, b_, c_, d_;
};

template <class Names>
inline constexpr Unsupported unsupported_conv = Arithmetic<Names>::unsupported(
    std::is_same_v<std::tuple<typename Names::LayoutA, typename Names::LayoutB, typename Names::LayoutC>,
                   std::tuple<layout::TensorNHWC, layout::TensorNHWC, layout::TensorNHWC>>);

}  // namespace detail

namespace conv::kernel {

#define ESTOC_CONV_KERNEL(name, pass, groups, ...)                                                                  \
  template <class EA, class LA, class EB, class LB, class EC, class LC, class Accumulator, class Class, class Arch, \
            class Block, class Warp, class Instruction, class OutputOp, class Swizzle, int Stages, class Operation, \
            __VA_ARGS__ __VA_OPT__(, ) IteratorAlgorithm Algorithm = IteratorAlgorithm::kOptimized,                 \
            StrideSupport = StrideSupport::kStrided, int AlignmentA = 128 / sizeof_bits_v<EA>,                      \
            int AlignmentB = 128 / sizeof_bits_v<EB>>                                                               \
  struct name {                                                                                                     \
    using Kernel = cutlass::detail::ConvNames<                                                                      \
        cutlass::detail::OperatorNames<EA, LA, EB, LB, EC, LC, Accumulator, Class, Arch, Block, Warp, Instruction,  \
                                       OutputOp, Swizzle, Stages, AlignmentA, AlignmentB, Operation>,               \
        Operator::pass, Algorithm, groups>;                                                                         \
  };
ESTOC_CONV_KERNEL(DefaultConv2dFprop, kFprop, GroupMode::kNone)
ESTOC_CONV_KERNEL(DefaultConv2dDgrad, kDgrad, GroupMode::kNone)
ESTOC_CONV_KERNEL(DefaultConv2dWgrad, kWgrad, GroupMode::kNone)
ESTOC_CONV_KERNEL(DefaultConv2dGroupFprop, kFprop, Groups, GroupMode Groups)
#undef ESTOC_CONV_KERNEL

}  // namespace conv::kernel

namespace conv::device {

template <class Kernel>
struct ImplicitGemmConvolution
    : cutlass::detail::NamedOperator<Kernel, cutlass::detail::ConvCall, cutlass::detail::ConvArguments,
                                     cutlass::detail::unsupported_conv<Kernel>> {
  using UnderlyingKernel = Kernel;
  using Arguments = cutlass::detail::ConvArguments<Kernel>;

  // Room for the slices that a program adds by itself, and then makes its D.
  static std::size_t get_workspace_size(const Arguments& is) {
    if (is.split_k_mode != SplitKMode::kParallel) return 0;
    const std::int64_t count = implicit_gemm_tensor_c_size(Kernel::kConvolutionalOperator, is.problem_size);
    return std::max<std::int64_t>(count * is.problem_size.split_k_slices, 0) * sizeof(typename Kernel::ElementC);
  }

  // So until then D may be null, and only the rest is checked.
  static Status can_implement(Arguments is) {
    if (is.split_k_mode == SplitKMode::kParallel && !is.ref_D.good()) {
      constexpr std::uintptr_t unused_address = std::uintptr_t(1) << 60;
      const Tensor4DCoord extent = implicit_gemm_tensor_c_extent(Kernel::kConvolutionalOperator, is.problem_size);
      is.ref_D = {reinterpret_cast<typename Kernel::ElementC*>(unused_address), layout::TensorNHWC::packed(extent)};
    }
    return ImplicitGemmConvolution::NamedOperator::can_implement(is);
  }
};

}  // namespace conv::device
}  // namespace cutlass
