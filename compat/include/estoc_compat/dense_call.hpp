// A batch of products whose matrices the host knows.
#pragma once

#include <estoc_compat/coord.hpp>
#include <estoc_compat/epilogue_function.hpp>

namespace cutlass::detail {

// The strides count elements.
struct Strided {
  const void* data;
  i64 pitch, batch_stride = 0;
};

struct Operands {
  gemm::GemmCoord size;
  int batches;
  Strided a, b, c, d;
};

inline estoc::Tensor tensor_of(const Strided& matrix, estoc::DType type, estoc::Layout layout, MatrixCoord extent,
                               int batches) {
  const bool row_major = layout == estoc::Layout::row_major;
  return {matrix.data,
          type,
          {batches, extent.row(), extent.column()},
          {matrix.batch_stride, row_major ? matrix.pitch : 1, row_major ? 1 : matrix.pitch}};
}

// The kernel's accumulators wrap, which equals saturation only while they cannot overflow.
template <class Kernel> void check_saturation(i64 k) {
  require(!Kernel::saturates || k <= max_integer_terms(Kernel::traits), Status::kErrorNotSupported);
}

template <class Kernel, class Function> class DenseCall {
 public:
  DenseCall(const Operands& operands, const typename Function::Params& params, int max_slices)
      : function_(function_with<Function>(params, operands.c.data != nullptr)), max_slices_(max_slices) {
    using namespace estoc::detail;
    constexpr GemmTraits traits = Kernel::traits;
    const auto& [size, batches, a_is, b_is, c_is, d_is] = operands;
    require(max_slices >= 1, Status::kErrorInvalidProblem);
    check_saturation<Kernel>(size.k());
    const estoc::Tensor a = tensor_of(a_is, traits.a.type, layout_of(traits.a.major), size.mk(), batches),
                        b = tensor_of(b_is, traits.b.type, transposed(layout_of(traits.b.major)), size.kn(), batches),
                        c = tensor_of(c_is, estoc::dtype_of<typename Kernel::Source>, Kernel::source_layout, size.mn(),
                                      batches),
                        d = tensor_of(d_is, traits.d.type, traits.d.layout, size.mn(), batches);
    const estoc::Tensor* const source = function_.has_c ? &c : nullptr;
    problem_ = describe_gemm(a, b, source, d, "D");
    check_overlap(a, b, source, d, "D");
    check_gpu_extents(problem_);
    if (function_.has_c)
      problem_.epilogue.sources.push_back(as_matrices(c, true, true, 1));
    else
      add_source(problem_, {nullptr, c.dtype});
    function_.add_sources(problem_);
  }

  void launch(TemplateStream stream) const {
    if (problem_.empty()) return;
    function_.check(stream.handle);
    KernelChoice<Kernel, Function>(problem_, function_, stream).launch(function_.has_c, max_slices_);
  }

 private:
  Function function_;
  int max_slices_;
  Problem problem_;
};

}  // namespace cutlass::detail
