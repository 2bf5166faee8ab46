// A product whose A or B is gathered, or whose C and D are scattered. As in CUTLASS, indices choose the rows of a
// row-major matrix, and the columns of a column-major one.
#pragma once

#include <estoc_compat/dense_call.hpp>
#include <estoc_compat/strided_copy.hpp>

namespace cutlass::detail {

// Null for a matrix that has none.
struct IndexArrays {
  const int *a, *b, *d;
};

template <class Functor> struct OneResult {
  Functor functor;
  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, estoc::Coordinate at) const {
    return estoc::Results{functor(sum, at)};
  }
};

// The native kernels index the rows of A and of a row-major D, so a column-major D is computed as its transpose.
template <class Kernel, class Function, bool gathers_a, bool gathers_b, bool scatters> class GatherCall {
 public:
  GatherCall(const Operands& operands, IndexArrays indices, const typename Function::Params& params)
      : function_(function_with<Function>(params, operands.c.data != nullptr)),
        c_(operands.c),
        indices_{gathers_a ? indices.a : nullptr, gathers_b ? indices.b : nullptr, scatters ? indices.d : nullptr} {
    require(gathers_a == (indices_.a != nullptr) && gathers_b == (indices_.b != nullptr) &&
                scatters == (indices_.d != nullptr) && (c_.data != nullptr || !function_.has_c),
            Status::kErrorInvalidProblem);
    check_saturation<Kernel>(operands.size.k());
    const gemm::GemmCoord size = operands.size;
    const MatrixCoord result = transposes ? size.nm() : size.mn();
    if (transposes) std::swap(indices_.a, indices_.b);
    left_ = tensor_of(transposes ? operands.b : operands.a, left.type, layout_of(left), {result.row(), size.k()},
                      operands.batches);
    right_ = tensor_of(transposes ? operands.a : operands.b, right.type, layout_of(right), {result.column(), size.k()},
                       operands.batches);
    d_ = tensor_of(operands.d, Kernel::traits.d.type, estoc::Layout::row_major, result, operands.batches);
    const Problem problem = estoc::detail::describe_gemm(left_, estoc::detail::transposed(right_), nullptr, d_, "D");
    check_gpu_extents(problem);
    const estoc::detail::LayoutInfo info = layout_info_in(problem.a, estoc::Layout::row_major, {1, 1});
    require(!gathers_in_kernel ||
                (info.length_alignment * size_of(left.type) == 16 && left_.strides[1] * size_of(left.type) % 16 == 0),
            Status::kErrorMisalignedOperand);
  }

  void launch(TemplateStream stream) const {
    using namespace estoc::detail;
    std::optional<DenseArray> copies[2];
    const estoc::Tensor a = gathered<left>(left_, gathers_in_kernel ? nullptr : indices_.a, copies[0], stream);
    const estoc::Tensor b = gathered<right>(right_, indices_.b, copies[1], stream);
    Problem problem = describe_gemm(a, transposed(b), nullptr, d_, "D");
    if (gathers_in_kernel) {
      problem.a.gathered = estoc::Axis::rows;
      problem.a.indices = {indices_.a, 1, INT_MAX, false};
      problem.a.row_stride = a.strides[1];  // even of a single row, which an index may move
    }
    problem.d.row_stride = d_.strides[1];
    using C = typename Kernel::Source;
    using Functor = WithMatrix<Function, C, estoc::Layout::row_major>;
    const Functor functor{function_, function_.has_c ? static_cast<const C*>(c_.data) : nullptr, c_.pitch,
                          c_.batch_stride, indices_.d};
    function_.check(stream.handle);
    if (copies[0] || copies[1]) stream.repeat = nullptr;
    if constexpr (scatters) {
      using Scattering = ToOutputs<OneResult<Functor>, ScatteredForm<C>>;
      problem.epilogue.stores_d = false;
      problem.epilogue.scatters = true;
      problem.epilogue.out_rows = {indices_.d, 1, INT_MAX, false};
      problem.epilogue.sinks.push_back({SinkKind::store, 0, problem.d.dtype, problem.d});
      run<Scattering::traits_from(traits)>(problem, Scattering{{functor}}, stream);
    } else {
      run<traits>(problem, functor, stream);
    }
  }

 private:
  using InputTraits = estoc::detail::InputTraits;
  static constexpr bool transposes = Kernel::traits.d.layout == estoc::Layout::column_major;
  static constexpr InputTraits left = transposes ? Kernel::traits.b : Kernel::traits.a,
                               right = transposes ? Kernel::traits.a : Kernel::traits.b;
  static constexpr bool gathers_in_kernel = (transposes ? gathers_b : gathers_a) && !Kernel::traits.is_mixed() &&
                                            left.major == estoc::arch::Major::k && size_of(left.type) <= 2 &&
                                            Kernel::alignment * size_of(left.type) == 16;
  static constexpr GemmTraits traits = [] {
    GemmTraits result = Kernel::traits;
    result.a = left;
    result.b = right;
    result.a.gathered = gathers_in_kernel ? estoc::Axis::rows : estoc::Axis::none;
    result.d.layout = estoc::Layout::row_major;
    return result;
  }();

  // Threads that gather or scatter take longer than TMA, so the tile is a small one, or smaller if SMs would be idle.
  template <GemmTraits with_outputs>
  static void run(const Problem& problem, const auto& epilogue, TemplateStream stream) {
    const i64 tiles = estoc::detail::product(problem.batch) * estoc::ceil_div<i64>(problem.m(), 64) *
                      estoc::ceil_div<i64>(problem.n(), 64);
    if constexpr (Kernel::ThreadblockShape::kMN >= 128 * 128)
      if (tiles > stream.multiprocessors())
        return estoc::detail::run_gemm<with_outputs, Config{.tile = {64, 128}}>(problem, epilogue, stream);
    estoc::detail::run_gemm<with_outputs, Config{.tile = {64, 64}}>(problem, epilogue, stream);
  }

  // Both operands have K along their columns.
  static constexpr estoc::Layout layout_of(const InputTraits& input) { return estoc::detail::layout_of(input.major); }

  template <InputTraits input>
  static estoc::Tensor gathered(const estoc::Tensor& whole, const int* indices, std::optional<DenseArray>& copy,
                                TemplateStream stream) {
    using estoc::detail::transposed;
    if (indices == nullptr) return whole;
    constexpr bool by_rows = input.major == estoc::arch::Major::k;
    const estoc::Tensor from = by_rows ? whole : transposed(whole);
    const estoc::Tensor& to = copy.emplace(from, stream.handle).tensor();
    copy_strided<size_of(input.type)>(from, to, indices, stream);
    return by_rows ? to : transposed(to);
  }

  Function function_;
  Strided c_;
  IndexArrays indices_;
  estoc::Tensor left_, right_, d_;
};

}  // namespace cutlass::detail
