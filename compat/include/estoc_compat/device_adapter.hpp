// CUTLASS 3's device::GemmUniversalAdapter.
#pragma once

#include <estoc_compat/collective.hpp>
#include <estoc_compat/device_kernel.hpp>
#include <estoc_compat/indirect_call.hpp>

namespace cute {

template <class... Extents>
ESTOC_HOST_DEVICE estoc::detail::ProductSize size_of_product(const Shape<Extents...>& shape) {
  return {get<0>(shape), get<1>(shape), get<2>(shape)};
}

}  // namespace cute

namespace cutlass {
namespace detail {

template <class Kernel> struct AdapterNames {
  using GemmKernel = Kernel;
  using CollectiveMainloop = typename Kernel::CollectiveMainloop;
  using CollectiveEpilogue = typename Kernel::CollectiveEpilogue;
  using EpilogueOutputOp = typename CollectiveEpilogue::ThreadEpilogueOp;
  using ArchTag = typename Kernel::ArchTag;
  using OperatorClass = typename CollectiveMainloop::OperatorClass;
  using TileShape = typename Kernel::TileShape;
  using ElementA = typename Kernel::ElementA;
  using ElementB = typename Kernel::ElementB;
  using ElementC = typename Kernel::ElementC;
  using ElementD = typename Kernel::ElementD;
  using ElementAccumulator = typename Kernel::ElementAccumulator;
  using LayoutA = StrideToLayoutTagA_t<typename Kernel::StrideA>;
  using LayoutB = StrideToLayoutTagB_t<typename Kernel::StrideB>;
  using LayoutC = StrideToLayoutTagC_t<typename Kernel::StrideC>;
  using LayoutD = StrideToLayoutTagC_t<typename Kernel::StrideD>;
};

template <class Names> struct AdapterKernel {
  using Mainloop = typename Names::CollectiveMainloop;
  using Schedule = typename Mainloop::Schedule;
  using A = Input<typename Names::ElementA>;
  using B = Input<typename Names::ElementB>;
  using D = Native<typename Names::ElementD>;
  using Source = std::conditional_t<std::is_void_v<typename Names::ElementC>, D, Native<typename Names::ElementC>>;
  static constexpr estoc::Layout source_layout = Names::LayoutC::order;
  static constexpr bool saturates = false;
  static constexpr int result_alignment = Names::CollectiveEpilogue::alignment;
  static constexpr estoc::Math math =
      std::is_same_v<A, float> && !std::is_same_v<typename Names::OperatorClass, arch::OpClassSimt> ? estoc::Math::tf32
      : Schedule::skips_promotion && estoc::detail::is_fp8<A> && sizeof(B) == 1 ? estoc::Math::fp8_fast
                                                                                : estoc::Math::exact;
  static constexpr GemmTraits traits = estoc::detail::template_traits<math, A, Names::LayoutA::order, B,
                                                                      Names::LayoutB::order, D, Names::LayoutD::order>;

  static constexpr bool is_automatic = Schedule::schedule == estoc::Schedule::automatic;
  static constexpr Config named{
      .tile = {get<0>(typename Names::TileShape{}), get<1>(typename Names::TileShape{})},
      .cluster = {get<0>(typename Mainloop::ClusterShape{}), get<1>(typename Mainloop::ClusterShape{})},
      .schedule = is_automatic ? estoc::Schedule::cooperative : Schedule::schedule};
  static constexpr Tiles wgmma = [] {
    if constexpr (takes_wgmma(traits)) return wgmma_tiles<traits, named, is_automatic>();
    return Tiles{};
  }();
  static constexpr Tiles multistage = [] {
    Config own = estoc::detail::fallback_config(named);
    own.alignment = estoc::detail::power_of_two_in(Mainloop::alignment, traits.inputs_in(16));
    return Tiles{own, own};
  }();
};

template <class Names> using AdapterArguments = typename Names::GemmKernel::Arguments;

template <class Names, class Shape = typename Names::GemmKernel::ProblemShape>
class CallFor : DenseCall<AdapterKernel<Names>, typename Names::CollectiveEpilogue::Function> {
 public:
  explicit CallFor(const AdapterArguments<Names>& is)
      : CallFor::DenseCall(operands_of(is), is.epilogue.thread, is.scheduler.max_slices()),
        max_multiprocessors_(is.hw_info.sm_count) {}

  void launch(TemplateStream stream) const {
    stream.max_multiprocessors = max_multiprocessors_;
    CallFor::DenseCall::launch(stream);
  }

 private:
  static Operands operands_of(const AdapterArguments<Names>& is) {
    using enum gemm::GemmUniversalMode;
    require(is.mode == kGemm || is.mode == kBatched, Status::kErrorNotSupported);
    const auto strided = [](const void* data, const auto& stride) {
      return Strided{data, pitch_of(stride), get<2>(stride)};
    };
    const auto [m, n, k, batches] = cute::append<4>(is.problem_shape, 1);
    return {{m, n, k},
            batches,
            strided(is.mainloop.ptr_A, is.mainloop.dA),
            strided(is.mainloop.ptr_B, is.mainloop.dB),
            strided(is.epilogue.ptr_C, is.epilogue.dC),
            strided(is.epilogue.ptr_D, is.epilogue.dD)};
  }

  int max_multiprocessors_;
};

inline Pointers pointers_in(const auto& is) {
  return {is.mainloop.ptr_A, is.mainloop.ptr_B, is.epilogue.ptr_C, is.epilogue.ptr_D};
}

template <class Names, class Shape>
class CallFor<Names, gemm::ArrayProblemShape<Shape>>
    : public IndirectCall<AdapterKernel<Names>, typename Names::CollectiveEpilogue::Function, AlikeShapes> {
 public:
  explicit CallFor(const AdapterArguments<Names>& is)
      : CallFor::IndirectCall(get<3>(cute::append<4>(is.problem_shape.shape, 1)), pointers_in(is),
                              {size_of_product(is.problem_shape.shape), pitch_of(is.mainloop.dA),
                               pitch_of(is.mainloop.dB), pitch_of(is.epilogue.dC), pitch_of(is.epilogue.dD)},
                              is.epilogue.thread) {}
};

template <class Kernel, class Shape>
using GroupShapesOf = GroupShapes<Shape, typename Kernel::InternalStrideA, typename Kernel::InternalStrideB,
                                  typename Kernel::InternalStrideC, typename Kernel::InternalStrideD>;

template <class Names, class Shape>
class CallFor<Names, gemm::GroupProblemShape<Shape>>
    : public IndirectCall<AdapterKernel<Names>, typename Names::CollectiveEpilogue::Function,
                          GroupShapesOf<typename Names::GemmKernel, Shape>> {
 public:
  explicit CallFor(const AdapterArguments<Names>& is)
      : CallFor::IndirectCall(
            is.problem_shape.num_groups, pointers_in(is),
            {is.problem_shape.problem_shapes, is.mainloop.dA, is.mainloop.dB, is.epilogue.dC, is.epilogue.dD},
            is.epilogue.thread) {
    this->check_each(is.problem_shape.host_problem_shapes);
  }
};

template <class Names> using AdapterCall = CallFor<Names>;

template <class Kernel>
inline constexpr Unsupported unsupported_kernel =
    unsupported_types<Input<typename Kernel::ElementA>, Input<typename Kernel::ElementB>,
                      Native<typename Kernel::ElementD>, Native<typename Kernel::ElementAccumulator>>();

}  // namespace detail

namespace gemm::device {

template <class Kernel>
struct GemmUniversalAdapter
    : cutlass::detail::NamedOperator<cutlass::detail::AdapterNames<Kernel>, cutlass::detail::AdapterCall,
                                     cutlass::detail::AdapterArguments, cutlass::detail::unsupported_kernel<Kernel>> {};

}  // namespace gemm::device
}  // namespace cutlass
