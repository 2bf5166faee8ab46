// CUTLASS's device::Gemm, GemmSplitKParallel, GemmBatched and GemmArray: D = epilogue(A * B, C).
#pragma once

#include <estoc_compat/device_kernel.hpp>
#include <estoc_compat/gather_call.hpp>
#include <estoc_compat/indirect_call.hpp>
#include <estoc_compat/threadblock_swizzle.hpp>

namespace cutlass {
namespace detail {

// Adds the options of Gemm and GemmUniversal to their names.
template <class Names, bool may_split, bool gathers_a = false, bool gathers_b = false, bool scatters = false,
          class... Permutations>
struct WithOptions : Names {
  static_assert((std::is_same_v<Permutations, layout::NoPermute> && ...), "the only permutation is layout::NoPermute");
  static constexpr bool kSplitKSerial = may_split, kGatherA = gathers_a, kGatherB = gathers_b, kScatterD = scatters;
};

// The call for one batch of matrices, with indices or without.
template <class Names> struct StridedCall : DenseCall<ProductKernel<Names>, FunctionOf<Names>> {
  StridedCall(const Operands& operands, IndexArrays /*none*/, const auto& params, int slices)
      : StridedCall::DenseCall(operands, params, slices) {}
};
template <class Names>
  requires(Names::kGatherA || Names::kGatherB || Names::kScatterD)
struct StridedCall<Names>
    : GatherCall<ProductKernel<Names>, FunctionOf<Names>, Names::kGatherA, Names::kGatherB, Names::kScatterD> {
  StridedCall(const Operands& operands, IndexArrays indices, const auto& params, int /*slices*/)
      : StridedCall::GatherCall(operands, indices, params) {}
};

template <class Ref> Strided strided(const Ref& ref, std::int64_t batch_stride = 0) {
  return {ref.data(), ref.stride(0), batch_stride};
}

template <class Names> struct GemmArguments {
  using Params = typename Names::EpilogueOutputOp::Params;

  gemm::GemmCoord problem_size;
  typename Names::TensorRefA ref_A;
  typename Names::TensorRefB ref_B;
  typename Names::TensorRefC ref_C;
  typename Names::TensorRefD ref_D;
  Params epilogue;
  int split_k_slices = 1;
  const int *gather_A_indices = nullptr, *gather_B_indices = nullptr, *scatter_D_indices = nullptr;

  GemmArguments() = default;
  GemmArguments(gemm::GemmCoord size, decltype(ref_A) a, decltype(ref_B) b, decltype(ref_C) c, decltype(ref_D) d,
                Params params = {}, int slices = 1, const int* of_a = nullptr, const int* of_b = nullptr,
                const int* of_d = nullptr)
      : problem_size(size),
        ref_A(a),
        ref_B(b),
        ref_C(c),
        ref_D(d),
        epilogue(params),
        split_k_slices(slices),
        gather_A_indices(of_a),
        gather_B_indices(of_b),
        scatter_D_indices(of_d) {}
};

template <class Names> struct GemmCall : StridedCall<Names> {
  explicit GemmCall(const GemmArguments<Names>& is)
      : StridedCall<Names>(
            {is.problem_size, 1, strided(is.ref_A), strided(is.ref_B), strided(is.ref_C), strided(is.ref_D)},
            {is.gather_A_indices, is.gather_B_indices, is.scatter_D_indices}, is.epilogue, is.split_k_slices) {
    require(is.split_k_slices == 1 || Names::kSplitKSerial, Status::kErrorInvalidProblem);
  }
};

template <class Names> struct BatchedArguments {
  using Params = typename Names::EpilogueOutputOp::Params;

  gemm::GemmCoord problem_size;
  typename Names::TensorRefA ref_A;
  typename Names::TensorRefB ref_B;
  typename Names::TensorRefC ref_C;
  typename Names::TensorRefD ref_D;
  std::int64_t stride_A = 0, stride_B = 0, stride_C = 0, stride_D = 0;
  Params epilogue;
  int batch_count = 1;

  BatchedArguments() = default;
  BatchedArguments(gemm::GemmCoord size, decltype(ref_A) a, std::int64_t a_stride, decltype(ref_B) b,
                   std::int64_t b_stride, decltype(ref_C) c, std::int64_t c_stride, decltype(ref_D) d,
                   std::int64_t d_stride, Params params, int batches)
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
};

template <class Names> struct BatchedCall : DenseCall<ProductKernel<Names>, FunctionOf<Names>> {
  explicit BatchedCall(const BatchedArguments<Names>& is)
      : BatchedCall::DenseCall(
            {is.problem_size, is.batch_count, strided(is.ref_A, is.stride_A), strided(is.ref_B, is.stride_B),
             strided(is.ref_C, is.stride_C), strided(is.ref_D, is.stride_D)},
            is.epilogue, 1) {}
};

template <class Names> struct ArrayArguments {
  using Params = typename Names::EpilogueOutputOp::Params;

  gemm::GemmCoord problem_size;
  const typename Names::ElementA* const* ptr_A = nullptr;
  const typename Names::ElementB* const* ptr_B = nullptr;
  const typename Names::ElementC* const* ptr_C = nullptr;
  typename Names::ElementC* const* ptr_D = nullptr;
  typename Names::LayoutA layout_A;
  typename Names::LayoutB layout_B;
  typename Names::LayoutC layout_C, layout_D;
  Params epilogue;
  int batch_count = 1;

  ArrayArguments() = default;
  ArrayArguments(gemm::GemmCoord size, decltype(ptr_A) a, decltype(layout_A) of_a, decltype(ptr_B) b,
                 decltype(layout_B) of_b, decltype(ptr_C) c, decltype(layout_C) of_c, decltype(ptr_D) d,
                 decltype(layout_D) of_d, Params params, int batches)
      : problem_size(size),
        ptr_A(a),
        ptr_B(b),
        ptr_C(c),
        ptr_D(d),
        layout_A(of_a),
        layout_B(of_b),
        layout_C(of_c),
        layout_D(of_d),
        epilogue(params),
        batch_count(batches) {}
};

template <class Names> using AlikeCall = IndirectCall<ProductKernel<Names>, FunctionOf<Names>, AlikeShapes>;

template <class Names> struct ArrayCall : AlikeCall<Names> {
  explicit ArrayCall(const ArrayArguments<Names>& is)
      : AlikeCall<Names>(is.batch_count, {is.ptr_A, is.ptr_B, is.ptr_C, is.ptr_D},
                         {size_of_product(is.problem_size), is.layout_A.stride(0), is.layout_B.stride(0),
                          is.layout_C.stride(0), is.layout_D.stride(0)},
                         is.epilogue) {}
};

}  // namespace detail

namespace gemm::device {

#define ESTOC_DEFAULT(member) \
  DefaultGemmConfiguration<OperatorClass, ArchTag, ElementA, ElementB, ElementC, ElementAccumulator>::member

// The template parameters that the operators share, before their swizzle and after it, and the names for them.
#define ESTOC_TYPES_AND_SHAPES                                                                                  \
  class ElementA, class LayoutA, class ElementB, class LayoutB, class ElementC, class LayoutC,                  \
      class ElementAccumulator = ElementC, class OperatorClass = arch::OpClassSimt, class ArchTag = arch::Sm70, \
            class ThreadblockShape = typename ESTOC_DEFAULT(ThreadblockShape),                                  \
            class WarpShape = typename ESTOC_DEFAULT(WarpShape),                                                \
            class InstructionShape = typename ESTOC_DEFAULT(InstructionShape),                                  \
            class EpilogueOutputOp = typename ESTOC_DEFAULT(EpilogueOutputOp)
#define ESTOC_SWIZZLE_TO_ALIGNMENTS(Default)                                            \
  class ThreadblockSwizzle = threadblock::Default, int Stages = ESTOC_DEFAULT(kStages), \
        int AlignmentA = ESTOC_DEFAULT(kAlignmentA), int AlignmentB = ESTOC_DEFAULT(kAlignmentB)
#define ESTOC_OPERATOR class Operator = typename ESTOC_DEFAULT(Operator)
#define ESTOC_NAMES                                                                                           \
  cutlass::detail::OperatorNames<ElementA, LayoutA, ElementB, LayoutB, ElementC, LayoutC, ElementAccumulator, \
                                 OperatorClass, ArchTag, ThreadblockShape, WarpShape, InstructionShape,       \
                                 EpilogueOutputOp, ThreadblockSwizzle, Stages, AlignmentA, AlignmentB, Operator>

template <ESTOC_TYPES_AND_SHAPES, ESTOC_SWIZZLE_TO_ALIGNMENTS(GemmIdentityThreadblockSwizzle<>),
          bool SplitKSerial = false, ESTOC_OPERATOR, bool GatherA = false, bool GatherB = false, bool ScatterD = false,
          class PermuteD = layout::NoPermute>
struct Gemm : cutlass::detail::NamedOperator<
                  cutlass::detail::WithOptions<ESTOC_NAMES, SplitKSerial, GatherA, GatherB, ScatterD, PermuteD>,
                  cutlass::detail::GemmCall, cutlass::detail::GemmArguments> {};

// The slices are always added as they are, so `Convert` and `Reduce` can only be left out.
template <ESTOC_TYPES_AND_SHAPES, std::same_as<void> Convert = void, std::same_as<void> Reduce = void,
          ESTOC_SWIZZLE_TO_ALIGNMENTS(GemmSplitKHorizontalThreadblockSwizzle), ESTOC_OPERATOR>
struct GemmSplitKParallel : cutlass::detail::NamedOperator<cutlass::detail::WithOptions<ESTOC_NAMES, true>,
                                                           cutlass::detail::GemmCall, cutlass::detail::GemmArguments> {
};

template <ESTOC_TYPES_AND_SHAPES, ESTOC_SWIZZLE_TO_ALIGNMENTS(GemmBatchedIdentityThreadblockSwizzle), ESTOC_OPERATOR>
struct GemmBatched : cutlass::detail::NamedOperator<cutlass::detail::WithOptions<ESTOC_NAMES, false>,
                                                    cutlass::detail::BatchedCall, cutlass::detail::BatchedArguments> {};

template <ESTOC_TYPES_AND_SHAPES, ESTOC_SWIZZLE_TO_ALIGNMENTS(GemmBatchedIdentityThreadblockSwizzle), ESTOC_OPERATOR>
struct GemmArray
    : cutlass::detail::NamedOperator<ESTOC_NAMES, cutlass::detail::ArrayCall, cutlass::detail::ArrayArguments> {};

}  // namespace gemm::device
}  // namespace cutlass
