// CUTLASS's device::GemmUniversal and GemmGrouped.
#pragma once

#include <estoc_compat/device_gemm.hpp>
#include <numeric>

namespace cutlass {
namespace detail {

template <class Names> struct UniversalArguments {
  using Params = typename Names::EpilogueOutputOp::Params;
  using LayoutA = typename Names::LayoutA;
  using LayoutB = typename Names::LayoutB;
  using LayoutC = typename Names::LayoutC;

  gemm::GemmUniversalMode mode = gemm::GemmUniversalMode::kGemm;
  gemm::GemmCoord problem_size;
  int batch_count = 1;  // or in the mode kGemm, the slices of K
  Params epilogue;
  const void *ptr_A = nullptr, *ptr_B = nullptr, *ptr_C = nullptr;
  void* ptr_D = nullptr;
  std::int64_t batch_stride_A = 0, batch_stride_B = 0, batch_stride_C = 0, batch_stride_D = 0;
  std::int64_t lda = 0, ldb = 0, ldc = 0, ldd = 0;
  const int *ptr_gather_A_indices = nullptr, *ptr_gather_B_indices = nullptr, *ptr_scatter_D_indices = nullptr;
  int avail_sms = -1;  // that stream-K may split K for; -1 for all

  UniversalArguments() = default;
  UniversalArguments(gemm::GemmUniversalMode kind, gemm::GemmCoord size, int count, Params params, const void* a,
                     const void* b, const void* c, void* d, std::int64_t a_stride, std::int64_t b_stride,
                     std::int64_t c_stride, std::int64_t d_stride, LayoutA of_a, LayoutB of_b, LayoutC of_c,
                     LayoutC of_d, const int* a_indices = nullptr, const int* b_indices = nullptr,
                     const int* d_indices = nullptr)
      : mode(kind),
        problem_size(size),
        batch_count(count),
        epilogue(params),
        ptr_A(a),
        ptr_B(b),
        ptr_C(c),
        ptr_D(d),
        batch_stride_A(a_stride),
        batch_stride_B(b_stride),
        batch_stride_C(c_stride),
        batch_stride_D(d_stride),
        lda(of_a.stride(0)),
        ldb(of_b.stride(0)),
        ldc(of_c.stride(0)),
        ldd(of_d.stride(0)),
        ptr_gather_A_indices(a_indices),
        ptr_gather_B_indices(b_indices),
        ptr_scatter_D_indices(d_indices) {}
  UniversalArguments(gemm::GemmUniversalMode kind, gemm::GemmCoord size, int count, Params params, const void* a,
                     const void* b, const void* c, void* d, std::int64_t a_stride, std::int64_t b_stride,
                     std::int64_t c_stride, std::int64_t d_stride, LayoutA of_a, LayoutB of_b, LayoutC of_c,
                     LayoutC of_d, int multiprocessors)
      : UniversalArguments(kind, size, count, params, a, b, c, d, a_stride, b_stride, c_stride, d_stride, of_a, of_b,
                           of_c, of_d) {
    avail_sms = multiprocessors;
  }
};

template <class Names> class UniversalCall {
 public:
  explicit UniversalCall(const UniversalArguments<Names>& is) {
    using enum gemm::GemmUniversalMode;
    require(is.mode == kGemm || is.mode == kBatched || (is.mode == kArray && !has_indices), Status::kErrorNotSupported);
    if (is.mode == kArray) {
      if constexpr (!has_indices)
        array_.emplace(is.batch_count, Pointers{is.ptr_A, is.ptr_B, is.ptr_C, is.ptr_D},
                       AlikeShapes{size_of_product(is.problem_size), is.lda, is.ldb, is.ldc, is.ldd}, is.epilogue);
      return;
    }
    const bool is_stream_k =
        std::is_same_v<typename Names::ThreadblockSwizzle, gemm::threadblock::ThreadblockSwizzleStreamK>;
    const int slices = is.mode == kGemm ? is.batch_count : 1;
    const Operands operands{is.problem_size,
                            is.mode == kBatched ? is.batch_count : 1,
                            {is.ptr_A, is.lda, is.batch_stride_A},
                            {is.ptr_B, is.ldb, is.batch_stride_B},
                            {is.ptr_C, is.ldc, is.batch_stride_C},
                            {is.ptr_D, is.ldd, is.batch_stride_D}};
    strided_.emplace(operands, IndexArrays{is.ptr_gather_A_indices, is.ptr_gather_B_indices, is.ptr_scatter_D_indices},
                     is.epilogue, is_stream_k && slices == 1 && is.avail_sms != 1 ? INT_MAX : slices);
  }

  void launch(TemplateStream stream) const {
    if constexpr (!has_indices)
      if (array_) return array_->launch(stream);
    strided_->launch(stream);
  }

 private:
  static constexpr bool has_indices = Names::kGatherA || Names::kGatherB || Names::kScatterD;
  std::optional<StridedCall<Names>> strided_;
  std::optional<AlikeCall<Names>> array_;
};

// Every array is in device memory, but for `host_problem_sizes`, which may be null.
template <class Names> struct GroupedArguments {
  using Params = typename Names::EpilogueOutputOp::Params;

  const gemm::GemmCoord* problem_sizes = nullptr;
  int problem_count = 0, threadblock_count = 0;
  Params output_op;
  const typename Names::ElementA* const* ptr_A = nullptr;
  const typename Names::ElementB* const* ptr_B = nullptr;
  const typename Names::ElementC* const* ptr_C = nullptr;
  typename Names::ElementC* const* ptr_D = nullptr;
  const std::int64_t *lda = nullptr, *ldb = nullptr, *ldc = nullptr, *ldd = nullptr;
  const gemm::GemmCoord* host_problem_sizes = nullptr;

  GroupedArguments() = default;
  GroupedArguments(const gemm::GemmCoord* sizes, int count, int blocks, Params params, decltype(ptr_A) a,
                   decltype(ptr_B) b, decltype(ptr_C) c, decltype(ptr_D) d, const std::int64_t* of_a,
                   const std::int64_t* of_b, const std::int64_t* of_c, const std::int64_t* of_d,
                   const gemm::GemmCoord* host_sizes = nullptr)
      : problem_sizes(sizes),
        problem_count(count),
        threadblock_count(blocks),
        output_op(params),
        ptr_A(a),
        ptr_B(b),
        ptr_C(c),
        ptr_D(d),
        lda(of_a),
        ldb(of_b),
        ldc(of_c),
        ldd(of_d),
        host_problem_sizes(host_sizes) {}
};

template <class Names>
struct GroupedCall : IndirectCall<ProductKernel<Names>, FunctionOf<Names>, GroupShapes<gemm::GemmCoord, std::int64_t>> {
  explicit GroupedCall(const GroupedArguments<Names>& is)
      : GroupedCall::IndirectCall(is.problem_count, {is.ptr_A, is.ptr_B, is.ptr_C, is.ptr_D},
                                  {is.problem_sizes, is.lda, is.ldb, is.ldc, is.ldd}, is.output_op) {
    this->check_each(is.host_problem_sizes);
  }
};

}  // namespace detail

namespace gemm::kernel {

enum class GroupScheduleMode { kDeviceOnly, kHostPrecompute };

// Conjugation leaves the real types as they are.
template <class ElementA, class LayoutA, ComplexTransform, int AlignmentA, class ElementB, class LayoutB,
          ComplexTransform, int AlignmentB, class ElementC, class LayoutC, class ElementAccumulator,
          class OperatorClass, class ArchTag, class ThreadblockShape, class WarpShape, class InstructionShape,
          class EpilogueOutputOp, class ThreadblockSwizzle, int Stages,
          GroupScheduleMode = GroupScheduleMode::kDeviceOnly, class Operator = arch::OpMultiplyAdd,
          SharedMemoryClearOption = SharedMemoryClearOption::kNone>
struct DefaultGemmGrouped {
  using GemmKernel = ESTOC_NAMES;
};

}  // namespace gemm::kernel

namespace gemm::device {

template <ESTOC_TYPES_AND_SHAPES, ESTOC_SWIZZLE_TO_ALIGNMENTS(GemmIdentityThreadblockSwizzle<>), ESTOC_OPERATOR,
          ComplexTransform = ComplexTransform::kNone, ComplexTransform = ComplexTransform::kNone, bool GatherA = false,
          bool GatherB = false, bool ScatterD = false, class... Permutations>
struct GemmUniversal : cutlass::detail::NamedOperator<
                           cutlass::detail::WithOptions<ESTOC_NAMES, true, GatherA, GatherB, ScatterD, Permutations...>,
                           cutlass::detail::UniversalCall, cutlass::detail::UniversalArguments> {};

template <class Kernel>
struct GemmGrouped
    : cutlass::detail::NamedOperator<Kernel, cutlass::detail::GroupedCall, cutlass::detail::GroupedArguments> {
  // A `threadblock_count`. The kernel chooses its own.
  static int sufficient(const GemmCoord* /*sizes*/ = nullptr, int /*count*/ = 0, int /*multiprocessors*/ = -1) {
    return estoc::multiprocessor_count();
  }

  static int problem_tile_count(const GemmCoord& size) {
    return ceil_div(size.m(), Kernel::ThreadblockShape::kM) * ceil_div(size.n(), Kernel::ThreadblockShape::kN);
  }
  static int group_tile_count(const GemmCoord* sizes, int count) {
    return std::transform_reduce(sizes, sizes + count, 0, std::plus(), problem_tile_count);
  }
  static int group_tile_count(const typename GemmGrouped::Arguments& arguments) {
    const GemmCoord* const sizes = arguments.host_problem_sizes;
    return sizes != nullptr ? group_tile_count(sizes, arguments.problem_count) : -1;
  }

  // Puts the longest K first, and reorders the other host arrays alike.
  static void sort_problems(int count, GemmCoord* sizes, std::same_as<std::int64_t> auto*... others) {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int i) { return sizes[i].k(); });
    const auto reorder = [&](auto* array) {
      const std::vector before(array, array + count);
      for (int i = 0; i < count; ++i) array[i] = before[order[i]];
    };
    (reorder(sizes), ..., reorder(others));
  }
};

}  // namespace gemm::device
}  // namespace cutlass
