// Host only: an epilogue's sinks, as the kernel that applies it is compiled for them and receives them.
#pragma once

#include <estoc/epilogue/sink_argument.hpp>
#include <estoc/kernel/families.hpp>
#include <estoc/launch/binder.hpp>

namespace estoc::detail {

// splitk_reduce stores each element on its own, and leaves reductions and quantizing to the kernels after it.
constexpr SinkSpec in_splitk_reduce(SinkSpec sink) {
  if (is_reduction(sink.kind)) return {SinkKind::store, sink.result, sink.type};
  if (sink.kind == SinkKind::quantize) return {SinkKind::store, sink.result, DType::f32};
  return {.kind = sink.kind, .result = sink.result, .type = sink.type, .scattered = sink.scattered};
}

// From the caller's orientation. A group can start at any row, which a vector along the rows cannot.
constexpr SinkSpec in_main_kernel(SinkSpec sink, const KernelSpec& kernel) {
  if (kernel.has_grouped_tiles() && sink.layout == Layout::column_major) sink.aligned = false;
  if (!kernel.swapped) return sink;
  return {sink.kind,
          sink.result,
          sink.type,
          transposed(sink.layout),
          sink.aligned,
          transposed(sink.scattered),
          transposed(sink.reduced)};
}

inline SinkSpec sink_spec(const EpilogueProgram& program, std::size_t index, const LaunchPlan& plan) {
  const Sink& sink = program.sinks[index];
  SinkSpec spec{sink.kind, sink.result, is_reduction(sink.kind) ? program.partial_type : sink.type};
  if (is_reduction(sink.kind)) {
    spec.reduced = plan.partials[index].reduced;
  } else if (plan.tiled.conv) {  // a main kernel applies it only if it lies like d
    spec.layout = plan.kernel.d.layout;
    spec.aligned = plan.kernel.d.aligned;
  } else {
    const LayoutInfo info = layout_info(sink.array, {1, 1});
    spec.layout = info.layout;
    spec.aligned = takes_vector_stores(info, sink.array.dtype);
    spec.scattered = program.scatters ? Axis::rows : Axis::none;
  }
  return plan.partial_sums ? in_splitk_reduce(spec) : in_main_kernel(spec, plan.kernel);
}

// The problem as the kernels before reduce_partials see it: with partial results in place of the reductions' results,
// and with the gathered scales.
inline Problem in_workspace(Problem problem, const LaunchPlan& plan, char* workspace) {
  if (plan.copies[2]) problem.gathered_scales().data = workspace + plan.copies[2]->range.offset;
  EpilogueProgram& program = problem.epilogue;
  for (std::size_t i = 0; i < program.sinks.size(); ++i) {
    if (!is_reduction(program.sinks[i].kind)) continue;
    MatrixBatch& array = program.sinks[i].array;
    if (plan.epilogue_sees_matrices)
      array.batch_strides = {array.column_stride};  // the groups have a part of the channels
    array = plan.partials[i].array(
        array, plan.epilogue_sees_matrices ? Dims{plan.tiled.extents.batches.inner} : problem.result_batch(),
        program.partial_type, workspace);
  }
  return problem;
}

// For a problem that is `in_workspace`.
class SinkBinder : public Binder {
 public:
  using Binder::Binder;

  [[nodiscard]] SinkArgument argument(std::size_t index, const SinkSpec& spec) const {
    const Sink& sink = problem_.epilogue.sinks[index];
    const i64 inner_batches = plan_.tiled.extents.batches.inner;
    SinkArgument argument{{}, view_of(sink.scales, inner_batches), problem_.epilogue.out_rows};
    MatrixArgument& matrix = argument;
    if (plan_.partial_sums)
      matrix.view =
          view_of(sink.kind == SinkKind::quantize ? unquantized(plan_, index, workspace_) : sink.array, problem_.batch);
    else if (is_reduction(sink.kind))
      matrix.view = view_of(kernel_.swapped ? transposed(sink.array) : sink.array, inner_batches);
    else
      matrix = output_argument(as_seen_by_epilogue(sink.array, plan_), spec.layout,
                               with_rules(kernel_.family, [&](auto rules) { return rules.store_box(kernel_, spec); }));
    return argument;
  }
};

}  // namespace estoc::detail
