// CUTLASS's device::Gemm and GemmBatched: D = epilogue(A * B, C).
#pragma once

#include <estoc_compat/device_operator.hpp>
#include <estoc_compat/threadblock_swizzle.hpp>

namespace cutlass {
namespace detail {

template <class RefA, class RefB, class RefC, class RefD, class Params> struct GemmArguments {
  gemm::GemmCoord problem_size;
  RefA ref_A;
  RefB ref_B;
  RefC ref_C;
  RefD ref_D;
  Params epilogue;
  int split_k_slices = 1;

  GemmArguments() = default;
  GemmArguments(gemm::GemmCoord size, RefA a, RefB b, RefC c, RefD d, Params params = {}, int slices = 1)
      : problem_size(size), ref_A(a), ref_B(b), ref_C(c), ref_D(d), epilogue(params), split_k_slices(slices) {}

  friend Repetition repetition_of(const GemmArguments& arguments) { return {.slices = arguments.split_k_slices}; }
};

template <class RefA, class RefB, class RefC, class RefD, class Params> struct BatchedArguments {
  gemm::GemmCoord problem_size;
  RefA ref_A;
  RefB ref_B;
  RefC ref_C;
  RefD ref_D;
  std::int64_t stride_A = 0, stride_B = 0, stride_C = 0, stride_D = 0;
  Params epilogue;
  int batch_count = 1;

  BatchedArguments() = default;
  BatchedArguments(gemm::GemmCoord size, RefA a, std::int64_t a_stride, RefB b, std::int64_t b_stride, RefC c,
                   std::int64_t c_stride, RefD d, std::int64_t d_stride, Params params, int batches)
      : problem_size(size),
        ref_A(a),
        ref_B(b),
        ref_C(c),
        ref_D(d),
        stride_A(a_stride),
        stride_B(b_stride),
        stride_C(c_stride),
        stride_D(d_stride),
        epilogue(params),
        batch_count(batches) {}

  friend Repetition repetition_of(const BatchedArguments& arguments) {
    return {arguments.batch_count, 1, arguments.stride_A, arguments.stride_B, arguments.stride_C, arguments.stride_D};
  }
};

// Gives the template's arguments the names that programs look for.
template <template <class...> class Arguments, class EA, class LA, class EB, class LB, class EC, class LC,
          class Accumulator, class Class, class Arch, class Block, class Warp, class Instruction, class Epilogue,
          class Swizzle, int stages, int a_alignment, int b_alignment, bool may_split, class Operation>
struct DeviceGemm
    : DeviceOperator<DeviceKernel<EA, LA, EB, LB, EC, LC, Accumulator, Class, Block, Warp, Epilogue, Swizzle, stages,
                                  estoc::detail::lesser(a_alignment, b_alignment), Operation>,
                     Epilogue,
                     Arguments<TensorRef<const EA, LA>, TensorRef<const EB, LB>, TensorRef<const EC, LC>,
                               TensorRef<EC, LC>, typename Epilogue::Params>,
                     may_split> {
  using ElementA = EA;
  using LayoutA = LA;
  using ElementB = EB;
  using LayoutB = LB;
  using ElementC = EC;
  using LayoutC = LC;
  using ElementAccumulator = Accumulator;
  using OperatorClass = Class;
  using ArchTag = Arch;
  using ThreadblockShape = Block;
  using WarpShape = Warp;
  using InstructionShape = Instruction;
  using EpilogueOutputOp = Epilogue;
  using ThreadblockSwizzle = Swizzle;
  using Operator = Operation;
  static constexpr int kStages = stages, kAlignmentA = a_alignment, kAlignmentB = b_alignment;
  static constexpr bool kSplitKSerial = may_split;
};

}  // namespace detail

namespace gemm::device {

#define ESTOC_DEFAULT(member) \
  DefaultGemmConfiguration<OperatorClass, ArchTag, ElementA, ElementB, ElementC, ElementAccumulator>::member

template <class ElementA, class LayoutA, class ElementB, class LayoutB, class ElementC, class LayoutC,
          class ElementAccumulator = ElementC, class OperatorClass = arch::OpClassSimt, class ArchTag = arch::Sm70,
          class ThreadblockShape = typename ESTOC_DEFAULT(ThreadblockShape),
          class WarpShape = typename ESTOC_DEFAULT(WarpShape),
          class InstructionShape = typename ESTOC_DEFAULT(InstructionShape),
          class EpilogueOutputOp = typename ESTOC_DEFAULT(EpilogueOutputOp),
          class ThreadblockSwizzle = threadblock::GemmIdentityThreadblockSwizzle<>, int Stages = ESTOC_DEFAULT(kStages),
          int AlignmentA = ESTOC_DEFAULT(kAlignmentA), int AlignmentB = ESTOC_DEFAULT(kAlignmentB),
          bool SplitKSerial = false, class Operator = typename ESTOC_DEFAULT(Operator)>
struct Gemm
    : detail::DeviceGemm<detail::GemmArguments, ElementA, LayoutA, ElementB, LayoutB, ElementC, LayoutC,
                         ElementAccumulator, OperatorClass, ArchTag, ThreadblockShape, WarpShape, InstructionShape,
                         EpilogueOutputOp, ThreadblockSwizzle, Stages, AlignmentA, AlignmentB, SplitKSerial, Operator> {
};

template <class ElementA, class LayoutA, class ElementB, class LayoutB, class ElementC, class LayoutC,
          class ElementAccumulator = ElementC, class OperatorClass = arch::OpClassSimt, class ArchTag = arch::Sm70,
          class ThreadblockShape = typename ESTOC_DEFAULT(ThreadblockShape),
          class WarpShape = typename ESTOC_DEFAULT(WarpShape),
          class InstructionShape = typename ESTOC_DEFAULT(InstructionShape),
          class EpilogueOutputOp = typename ESTOC_DEFAULT(EpilogueOutputOp),
          class ThreadblockSwizzle = threadblock::GemmBatchedIdentityThreadblockSwizzle,
          int Stages = ESTOC_DEFAULT(kStages), int AlignmentA = ESTOC_DEFAULT(kAlignmentA),
          int AlignmentB = ESTOC_DEFAULT(kAlignmentB), class Operator = typename ESTOC_DEFAULT(Operator)>
struct GemmBatched
    : detail::DeviceGemm<detail::BatchedArguments, ElementA, LayoutA, ElementB, LayoutB, ElementC, LayoutC,
                         ElementAccumulator, OperatorClass, ArchTag, ThreadblockShape, WarpShape, InstructionShape,
                         EpilogueOutputOp, ThreadblockSwizzle, Stages, AlignmentA, AlignmentB, false, Operator> {};

#undef ESTOC_DEFAULT

}  // namespace gemm::device
}  // namespace cutlass
