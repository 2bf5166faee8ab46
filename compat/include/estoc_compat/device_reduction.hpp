// CUTLASS's reduction::device::ReduceSplitK, which adds the slices of K and applies an epilogue.
#pragma once

#include <estoc_compat/epilogue_function.hpp>
#include <estoc_compat/strided_copy.hpp>
#include <estoc_compat/tensor_ref.hpp>

namespace cutlass {
namespace detail {

template <class Kernel> struct ReductionArguments {
  using OutputRef = TensorRef<typename Kernel::ElementOutput, layout::RowMajor>;

  MatrixCoord problem_size;
  int partitions = 1;
  std::int64_t partition_stride = 0;
  TensorRef<typename Kernel::ElementWorkspace, layout::RowMajor> workspace;
  OutputRef destination, source;
  typename Kernel::OutputOp::Params output;

  ReductionArguments() = default;
  ReductionArguments(MatrixCoord size, int slices, std::size_t slice_stride, decltype(workspace) sums, OutputRef d,
                     OutputRef c, decltype(output) params = {})
      : problem_size(size),
        partitions(slices),
        partition_stride(std::int64_t(slice_stride)),
        workspace(sums),
        destination(d),
        source(c),
        output(params) {}
};

template <class Kernel> class ReductionCall {
 public:
  explicit ReductionCall(const ReductionArguments<Kernel>& is)
      : is_(is), function_(function_with<Function>(is.output, is.source.good())) {
    const bool has_all = is.workspace.good() && is.destination.good() && (is.source.good() || !function_.has_c);
    require(is.problem_size.row() >= 0 && is.problem_size.column() >= 0 && is.partitions >= 1 &&
                (has_all || is.problem_size.product() == 0),
            Status::kErrorInvalidProblem);
  }

  void launch(TemplateStream stream) const {
    function_.check(stream.handle);
    for_each_element(1, is_.problem_size.row(), is_.problem_size.column(), *this, stream);
  }

  ESTOC_DEVICE void operator()(estoc::Coordinate place) const {
    const MatrixCoord at(place.row, place.column);
    Sum sum(0);
    for (int slice = 0; slice < is_.partitions; ++slice)
      sum += converted<Sum>((&is_.workspace.at(at))[slice * is_.partition_stride]);
    is_.destination.at(at) = converted<Output>(function_(sum, function_.has_c ? is_.source.at(at) : Output(0)));
  }

 private:
  using Sum = typename Kernel::ElementAccumulator;
  using Output = typename Kernel::ElementOutput;
  using Function = OutputOpFunction<typename Kernel::OutputOp, Sum, Output>;

  ReductionArguments<Kernel> is_;
  Function function_;
};

}  // namespace detail

namespace reduction {
namespace thread {

template <class Accumulator, class Element_, int Count = 1> struct ReduceAdd {
  using ElementAccumulator = Accumulator;
  using Element = Element_;
};

}  // namespace thread

namespace kernel {

template <class Shape, class OutputOp_, class ReductionOp, int PartitionsPerStage = 4> struct ReduceSplitK {
  using OutputOp = OutputOp_;
  using ElementWorkspace = typename ReductionOp::Element;
  using ElementAccumulator = typename ReductionOp::ElementAccumulator;
  using ElementOutput = typename OutputOp::ElementOutput;
  using StrideIndex = std::int64_t;
  static_assert(std::is_same_v<ReductionOp, thread::ReduceAdd<ElementAccumulator, ElementWorkspace, OutputOp::kCount>>,
                "ReduceSplitK: the reduction must be ReduceAdd, with the epilogue's count");
};

}  // namespace kernel

namespace device {

template <class Kernel>
struct ReduceSplitK : Kernel,
                      detail::DeviceOperator<detail::ReductionCall<Kernel>, detail::ReductionArguments<Kernel>> {};

}  // namespace device
}  // namespace reduction
}  // namespace cutlass
