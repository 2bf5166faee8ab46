// CUTLASS's warp-level MMAs, on estoc::WarpMma.
#pragma once

#include <estoc_compat/arch.hpp>
#include <estoc_compat/multiplicand_layout.hpp>
#include <estoc_compat/warp_iterators.hpp>

namespace cutlass {
namespace detail {

// Takes the place of estoc::WarpMma after a static_assert has failed, so that no second error follows.
struct RefusedMma {
  struct A {
    static constexpr int extent = 0, depth = 0, rows = 0, columns = 0;
    ESTOC_DEVICE void clear() {}
    template <class Tile> ESTOC_DEVICE void load_for_lane(int /*lane*/, const Tile& /*tile*/, int /*mn*/, int /*k*/) {}
  };
  using B = A;
  using Sums = A;
  ESTOC_DEVICE static void multiply(Sums& /*sums*/, const A& /*a*/, const B& /*b*/) {}
};

// `Access` is a GemmShape: how many consecutive elements along each dimension a plain layout keeps aligned.
template <class Mma, class Shape_, class Access, class EA, class LA, class EB, class LB, class EC, class LC>
struct WarpMmaAdapter {
  using Shape = Shape_;
  using ElementA = EA;
  using LayoutA = LA;
  using ElementB = EB;
  using LayoutB = LB;
  using ElementC = EC;
  using LayoutC = LC;
  using FragmentA = typename Mma::A;
  using FragmentB = typename Mma::B;
  using FragmentC = AccumulatorFragment<typename Mma::Sums>;
  using IteratorA =
      OperandIterator<Operand::a, FragmentA, EA, LA, is_k_major<Operand::a, LA> ? Access::kK : Access::kM>;
  using IteratorB =
      OperandIterator<Operand::b, FragmentB, EB, LB, is_k_major<Operand::b, LB> ? Access::kK : Access::kN>;
  using IteratorC = AccumulatorIterator<FragmentC, EC, LC>;

  ESTOC_DEVICE void operator()(FragmentC& d, const FragmentA& a, const FragmentB& b, const FragmentC& c) const {
    d = c;
    Mma::multiply(d, a, b);
  }
};

template <class Shape, class EA, class EB, class EC, class Policy> struct SimtChoice {
  using Lanes = typename Policy::WarpShape;
  using Step = typename Policy::LaneMmaShape;
  static constexpr bool has_types = estoc::bits_of<EA> == estoc::bits_of<EB> && estoc::bits_of<EA> >= 8;
  static constexpr bool has_lanes = Lanes::kCount % 32 == 0 && Lanes::kCount <= estoc::arch::warp_size;
  static constexpr bool divides =
      Shape::kM % (Lanes::kRow * Step::kM) == 0 && Shape::kN % (Lanes::kColumn * Step::kN) == 0;
  static_assert(has_types, "MmaSimt: ElementA and ElementB must have one size, of at least 8 bits");
  static_assert(!has_types || has_lanes, "MmaSimt: the policy must have 32 lanes, or on AMD 32 or 64");
  static_assert(!has_types || !has_lanes || divides,
                "MmaSimt: the warp's M and N must be multiples of the policy's lanes times its LaneMmaShape");

  static constexpr estoc::LaneMap map = estoc::lane_grid(Lanes::kRow, Lanes::kColumn, Step::kM, Step::kN);
  using Instruction = estoc::Simt<Native<EA>, Native<EB>, Native<EC>, map, Step::kK>;
  using Mma = std::conditional_t<has_types && has_lanes && divides, estoc::WarpMma<Instruction, Shape::kM, Shape::kN>,
                                 RefusedMma>;
};

// The instruction that is asked for if the target has it, or else the best of its own that tiles `tile`.
template <class Wanted, class EA, class EB, class EC>
ESTOC_HOST_DEVICE constexpr estoc::TileShape nearest_instruction(estoc::TileShape tile, estoc::arch::Combine combine) {
  if constexpr (has_dtype<EA> && has_dtype<EB> && has_dtype<EC>) {
    using estoc::arch::target, estoc::dtype_of;
    constexpr estoc::DType a = dtype_of<Native<EA>>, b = dtype_of<Native<EB>>, sum = dtype_of<Native<EC>>;
    if (has_mma(target, {a, b, sum, Wanted::kM, Wanted::kN, Wanted::kK, combine}))
      return {Wanted::kM, Wanted::kN, Wanted::kK};
    return best_instruction(target, a, b, sum, tile, combine);
  }
  return {};
}

template <class Shape, class Step, class EA, class LA, class EB, class LB, class EC, class Operator>
struct TensorOpChoice {
  static constexpr estoc::TileShape shape =
      nearest_instruction<Step, EA, EB, EC>({Shape::kM, Shape::kN, Step::kK}, Operator::combine);
  static constexpr bool divides = Shape::kM % Step::kM == 0 && Shape::kN % Step::kN == 0;
  static constexpr bool exists = shape.m != 0;
  static constexpr bool loads = estoc::bits_of<EA> >= 8 || (is_k_major<Operand::a, LA> && is_k_major<Operand::b, LB>);
  static_assert(divides, "DefaultMmaTensorOp: the warp's M and N must be multiples of the InstructionShape's");
  static_assert(!divides || exists,
                "DefaultMmaTensorOp: the target has no tensor-core instruction for these types and this operator that "
                "tiles the warp's M and N and the InstructionShape's K");
  static_assert(!divides || !exists || loads,
                "DefaultMmaTensorOp: elements narrower than a byte need a row-major A and a column-major B");

  using Instruction =
      estoc::TensorCore<Native<EA>, Native<EB>, Native<EC>, shape.m, shape.n, shape.k, Operator::combine>;
  using Mma = std::conditional_t<divides && exists && loads,
                                 estoc::WarpMma<Instruction, Shape::kM, Shape::kN, Step::kK>, RefusedMma>;
};

template <class T, int count = 128 / estoc::bits_of<T>> using SixteenBytes = gemm::GemmShape<count, count, count>;

// The native instruction stays out of the template's arguments: they name kernels, and must be the same in the host's
// pass and in each GPU's.
template <class Shape, class Step, class EA, class LA, class EB, class LB, class EC, class LC, class Operator>
struct MmaTensorOp : WarpMmaAdapter<typename TensorOpChoice<Shape, Step, EA, LA, EB, LB, EC, Operator>::Mma, Shape,
                                    SixteenBytes<EA>, EA, LA, EB, LB, EC, LC> {
  using OperatorClass = arch::OpClassTensorOp;
  using InstructionShape = Step;
  struct Policy {
    using MmaShape = Step;
  };
};

}  // namespace detail

namespace gemm::warp {

// Which lane holds what is private to the MMA, so the LaneLayout changes nothing.
template <class WarpShape_, class LaneLayout_, class LaneMmaShape_> struct MmaSimtPolicy {
  using WarpShape = WarpShape_;
  using LaneLayout = LaneLayout_;
  using LaneMmaShape = LaneMmaShape_;
  using MmaShape = LaneMmaShape_;
};

// Under a policy of 32 lanes, both halves of a warp of 64 compute the same.
template <class Shape, class ElementA, class LayoutA, class ElementB, class LayoutB, class ElementC, class LayoutC,
          class Policy_>
struct MmaSimt : cutlass::detail::WarpMmaAdapter<
                     typename cutlass::detail::SimtChoice<Shape, ElementA, ElementB, ElementC, Policy_>::Mma, Shape,
                     typename Policy_::LaneMmaShape, ElementA, LayoutA, ElementB, LayoutB, ElementC, LayoutC> {
  using OperatorClass = arch::OpClassSimt;
  using Policy = Policy_;
};

template <class Shape, class InstructionShape, class ElementA, class LayoutA, class ElementB, class LayoutB,
          class ElementC, class LayoutC, class Operator = arch::OpMultiplyAdd>
struct DefaultMmaTensorOp {
  using Type = cutlass::detail::MmaTensorOp<Shape, InstructionShape, ElementA, LayoutA, ElementB, LayoutB, ElementC,
                                            LayoutC, Operator>;
};

}  // namespace gemm::warp
}  // namespace cutlass
