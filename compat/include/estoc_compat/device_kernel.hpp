// From the template arguments of an operator of CUTLASS 2 to estoc's kernels, or to the reason why there are none.
#pragma once

#include <estoc_compat/device_defaults.hpp>
#include <estoc_compat/epilogue_function.hpp>
#include <estoc_compat/tensor_ref.hpp>

namespace cutlass::detail {

enum class Unsupported { nothing, layout, inputs, output, accumulator, operation, warps };

template <Unsupported what> struct Diagnosis {
  static_assert(what != Unsupported::layout,
                "each layout must be RowMajor or ColumnMajor, or in a convolution TensorNHWC");
  static_assert(what != Unsupported::inputs,
                "A and B must both be half_t, bfloat16_t, tfloat32_t, float, double, FP8 or 8-bit integers, or be "
                "half_t or bfloat16_t beside an 8-bit type");
  static_assert(what != Unsupported::output,
                "C and D must be half_t, bfloat16_t, float, double, FP8, int32_t or 8-bit integers");
  static_assert(what != Unsupported::accumulator,
                "the accumulator must be int32_t for integers, double for double, and else float or a 16-bit type");
  static_assert(what != Unsupported::operation,
                "the class must be OpClassSimt or OpClassTensorOp, and the operator OpMultiplyAdd, "
                "OpMultiplyAddSaturate for integers, OpMultiplyAddFastF32 for float on tensor cores, "
                "OpMultiplyAddFastAccum for FP8, or OpMultiplyAddMixedInputUpcast for mixed inputs");
  static_assert(what != Unsupported::warps, "the WarpShape must divide the ThreadblockShape");
};

template <class T, class... Choices> inline constexpr bool is_one_of = (std::is_same_v<T, Choices> || ...);

// tf32 operands are floats whose low bits the instruction ignores.
template <class T> using Input = std::conditional_t<std::is_same_v<T, tfloat32_t>, float, Native<T>>;

template <class T> inline constexpr bool is_byte = is_one_of<T, estoc::s8, estoc::u8, estoc::e4m3, estoc::e5m2>;
template <class T> inline constexpr bool is_half = is_one_of<T, estoc::f16, estoc::bf16>;
template <class A, class B> inline constexpr bool are_mixed = (is_half<A> && is_byte<B>) || (is_byte<A> && is_half<B>);

// Of native types.
template <class A, class B, class D, class Accumulator> constexpr Unsupported unsupported_types() {
  constexpr bool bytes = is_byte<A> && is_byte<B> && std::is_integral_v<A> == std::is_integral_v<B>;
  constexpr bool reals = std::is_same_v<A, B> && (is_half<A> || is_one_of<A, float, double>);
  using Sum = std::conditional_t<std::is_integral_v<A> && std::is_integral_v<B>, int, Real<A>>;
  if (!bytes && !reals && !are_mixed<A, B>) return Unsupported::inputs;
  if (!is_byte<D> && !is_half<D> && !is_one_of<D, float, double, int>) return Unsupported::output;
  const bool is_narrowed = is_half<Accumulator> && std::is_same_v<Sum, float> && sizeof(A) <= 2;
  return std::is_same_v<Accumulator, Sum> || is_narrowed ? Unsupported::nothing : Unsupported::accumulator;
}

// An operator's template arguments, under the names that programs look for.
template <class EA, class LA, class EB, class LB, class EC, class LC, class Accumulator, class Class, class Arch,
          class Block, class Warp, class Instruction, class OutputOp_, class Swizzle, int stages, int a_alignment,
          int b_alignment, class Operation>
struct OperatorNames {
  using ElementA = EA;
  using LayoutA = LA;
  using ElementB = EB;
  using LayoutB = LB;
  using ElementC = EC;
  using LayoutC = LC;
  using ElementD = EC;
  using LayoutD = LC;
  using ElementAccumulator = Accumulator;
  using TensorRefA = TensorRef<const EA, LA>;
  using TensorRefB = TensorRef<const EB, LB>;
  using TensorRefC = TensorRef<const EC, LC>;
  using TensorRefD = TensorRef<EC, LC>;
  using OperatorClass = Class;
  using ArchTag = Arch;
  using ThreadblockShape = Block;
  using WarpShape = Warp;
  using InstructionShape = Instruction;
  using EpilogueOutputOp = OutputOp_;
  using ThreadblockSwizzle = Swizzle;
  using Operator = Operation;
  using MathOperator = Operation;
  struct Epilogue {
    using OutputOp = OutputOp_;
  };
  using GemmKernel = OperatorNames;
  static constexpr int kStages = stages, kAlignmentA = a_alignment, kAlignmentB = b_alignment,
                       kAlignmentC = OutputOp_::kCount;
  static constexpr ComplexTransform kTransformA = ComplexTransform::kNone, kTransformB = ComplexTransform::kNone;
};

template <class Names>
using FunctionOf =
    OutputOpFunction<typename Names::EpilogueOutputOp, typename Names::ElementAccumulator, typename Names::ElementC>;

// What follows from those, for products and convolutions alike.
template <class Names> struct Arithmetic {
  using A = Input<typename Names::ElementA>;
  using B = Input<typename Names::ElementB>;
  using Source = Native<typename Names::ElementC>;
  using ThreadblockShape = typename Names::ThreadblockShape;
  using Warp = typename Names::WarpShape;
  template <class Tag>
  static constexpr bool is = is_one_of<Tag, typename Names::Operator, typename Names::OperatorClass>;

  static constexpr bool saturates = is<arch::OpMultiplyAddSaturate>;
  static constexpr int alignment = estoc::detail::power_of_two_in(std::min(Names::kAlignmentA, Names::kAlignmentB),
                                                                  16 / int(std::max(sizeof(A), sizeof(B)))),
                       result_alignment = Names::kAlignmentC;
  static constexpr estoc::Math math = is<arch::OpMultiplyAddFastAccum>                     ? estoc::Math::fp8_fast
                                      : is<arch::OpClassSimt> || !std::is_same_v<A, float> ? estoc::Math::exact
                                      : is<arch::OpMultiplyAddFastF32>                     ? estoc::Math::tf32x3
                                                                                           : estoc::Math::tf32;

  static constexpr Unsupported unsupported(bool has_layouts) {
    using Block = ThreadblockShape;
    constexpr Unsupported types = unsupported_types<A, B, Source, Native<typename Names::ElementAccumulator>>();
    constexpr bool has_operator = is<arch::OpMultiplyAdd> || math == estoc::Math::tf32x3 ||
                                  (saturates && std::is_integral_v<A> && std::is_integral_v<B>) ||
                                  (math == estoc::Math::fp8_fast && estoc::detail::is_fp8<A> && sizeof(B) == 1) ||
                                  (is<arch::OpMultiplyAddMixedInputUpcast> && are_mixed<A, B>);
    if (!has_layouts) return Unsupported::layout;
    if (types != Unsupported::nothing) return types;
    if (!has_operator || !(is<arch::OpClassSimt> || is<arch::OpClassTensorOp>)) return Unsupported::operation;
    const bool divides = Block::kM % Warp::kM == 0 && Block::kN % Warp::kN == 0 && Block::kK % Warp::kK == 0;
    return divides ? Unsupported::nothing : Unsupported::warps;
  }

  // The instruction is left to the target, which may lack the one that was named.
  template <GemmTraits traits, estoc::Addressing addressing = estoc::Addressing::automatic>
  static constexpr Config multistage_config() {
    using Block = ThreadblockShape;
    constexpr int band = Names::ThreadblockSwizzle::band;
    constexpr Config named{.tile = {Block::kM, Block::kN, Block::kK},
                           .stages = Names::kStages,
                           .schedule = estoc::Schedule::multistage,
                           .swizzle = band > 1 ? band : 0,
                           .cores = is<arch::OpClassSimt> ? estoc::Cores::simt : estoc::Cores::tensor,
                           .warps = {Block::kM / Warp::kM, Block::kN / Warp::kN, Block::kK / Warp::kK},
                           .alignment = alignment,
                           .addressing = addressing};
    constexpr Config nearest{.tile = estoc::detail::fallback_config(named).tile,
                             .schedule = estoc::Schedule::multistage,
                             .alignment = alignment,
                             .addressing = addressing};
    return accepted_or<traits, named, nearest>;
  }

  template <GemmTraits traits, bool may_enlarge> static constexpr Tiles wgmma_tiles_for() {
    constexpr auto side = [](int length) { return estoc::round_up(length, 64); };
    constexpr Config wanted{.tile = {side(ThreadblockShape::kM), side(ThreadblockShape::kN)},
                            .schedule = estoc::Schedule::cooperative};
    if constexpr (takes_wgmma(traits)) return wgmma_tiles<traits, wanted, may_enlarge>();
    return {};
  }
};

template <class Names> struct ProductKernel : Arithmetic<Names> {
  using Base = Arithmetic<Names>;
  static constexpr estoc::Layout source_layout = Names::LayoutC::order;
  static constexpr GemmTraits traits =
      estoc::detail::template_traits<Base::math, typename Base::A, Names::LayoutA::order, typename Base::B,
                                     Names::LayoutB::order, typename Base::Source, source_layout>;
  static constexpr Tiles wgmma = Base::template wgmma_tiles_for<traits, true>();

  // Without tensor cores, the tiles that suit f32 are much smaller or larger than the usual one.
  static constexpr Tiles multistage = [] {
    constexpr Config own = Base::template multistage_config<traits>();
    constexpr Config small{.tile = {64, 64, 8}, .schedule = own.schedule, .cores = own.cores, .alignment = 1};
    constexpr Config large{.tile = {256, 128, 8}, .schedule = own.schedule, .cores = own.cores, .alignment = 1};
    const bool is_exact_f32 = traits.input() == estoc::DType::f32 && traits.math == estoc::Math::exact;
    return is_exact_f32 && is_general(own.tile) ? Tiles{small, large} : Tiles{own, own};
  }();
};

template <class Names>
inline constexpr Unsupported unsupported_product = Arithmetic<Names>::unsupported(
    is_plain<typename Names::LayoutA> && is_plain<typename Names::LayoutB> && is_plain<typename Names::LayoutC>);

// An operator that makes a Call<Names> from its Arguments<Names>.
template <class Names, template <class> class Call, template <class> class Arguments,
          Unsupported what = unsupported_product<Names>>
struct NamedOperator
    : Names,
      Diagnosis<what>,
      DeviceOperator<std::conditional_t<what == Unsupported::nothing, Call<Names>, RefusedCall>, Arguments<Names>> {};

}  // namespace cutlass::detail
