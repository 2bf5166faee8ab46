// Host only: a binder turns a plan and a problem's addresses into the arguments of each launch. This is the part that
// matrix products and convolutions share.
#pragma once

#include <estoc/kernel/arguments.hpp>
#include <estoc/launch/image_views.hpp>
#include <estoc/launch/launch_plan.hpp>
#include <estoc/launch/quantize_layout.hpp>

namespace estoc::detail {

// The driver, or the emulator.
class TensorMapEncoder {
 public:
  virtual arch::TensorMap encode(const arch::TensorMapSpec& spec) = 0;

 protected:
  ~TensorMapEncoder() = default;
};

// An array with the result's extents, as the kernel that applies the epilogue indexes it.
inline MatrixBatch as_seen_by_epilogue(const MatrixBatch& array, const LaunchPlan& plan) {
  const MatrixBatch matrices =
      plan.epilogue_sees_matrices
          ? as_result_matrices(array, plan.tiled.conv->stored(), plan.kernel.conv.result_per_image).value_or(array)
          : array;
  return !plan.partial_sums && plan.kernel.swapped ? transposed(matrices) : matrices;
}

inline StridedView epilogue_view(const MatrixBatch& array, const Problem& problem, const LaunchPlan& plan) {
  const MatrixBatch seen = as_seen_by_epilogue(array, plan);
  return plan.epilogue_sees_matrices ? view_of(seen, plan.tiled.extents.batches.inner) : view_of(seen, problem.batch);
}

// The floats that splitk_reduce leaves for a sink that quantizes.
inline MatrixBatch unquantized(const LaunchPlan& plan, std::size_t sink, char* workspace) {
  const PartialsLayout& layout = plan.partials[sink];
  const BatchCounts batches = plan.tiled.result_batches();
  const i64 size = batches.total() > 1 ? layout.rows * layout.columns : 0;
  char* const data = reinterpret_cast<char*>(reinterpret_cast<std::uintptr_t>(workspace) + layout.values.offset);
  return {data, DType::f32, layout.rows, layout.columns, layout.columns, 1, {batches.inner * size, size}};
}

class Binder {
 public:
  Binder(const LaunchPlan& plan, const Problem& problem, char* workspace, TensorMapEncoder& encoder)
      : plan_(plan), kernel_(plan.kernel), problem_(problem), workspace_(workspace), encoder_(encoder) {}

  [[nodiscard]] ClearRestArguments clear_rest() const {
    ClearRestArguments arguments{problem_.epilogue.scatters ? GroupOffsets{} : problem_.row_groups(),
                                 int(problem_.m()),
                                 int(problem_.cleared.size()),
                                 {}};
    std::ranges::copy(problem_.cleared, arguments.arrays);
    return arguments;
  }

  [[nodiscard]] QuantizeArguments quantize_rows(int index) const {
    const Sink& sink = problem_.epilogue.sinks[index];
    return quantize_arguments(unquantized(plan_, index, workspace_), sink.array, sink.scales,
                              plan_.tiled.result_batches(), scale_block, problem_.row_groups());
  }

  [[nodiscard]] ClearArguments clear(const Launch& launch) const { return {launch.grid, split_workspace().counters}; }

 protected:
  [[nodiscard]] char* address(const WorkspaceRange& range) const { return workspace_ + range.offset; }

  [[nodiscard]] SplitWorkspace split_workspace() const {
    return {reinterpret_cast<u32*>(address(plan_.fixup_counters)), address(plan_.fixup_tiles)};
  }

  // `sums` has d's dimensions.
  [[nodiscard]] SplitKReduceArguments reduce_of(const MatrixBatch& sums) const {
    const PartialSums& partial = *plan_.partial_sums;
    const EpilogueProgram& program = problem_.epilogue;
    const bool column_major = partial.grid_layout == Layout::column_major;
    return {.grid = partial.grid,
            .partial_sums = view_of(sums, problem_.batch),
            .d = view_of(problem_.d, problem_.batch),
            .slice_stride = partial.rows * partial.pitch,
            .slices = partial.slices,
            .columns = int(problem_.d.columns),
            .column_step = column_major ? int(partial.grid.rows.value) : partial.grid.vectors,
            .second_offset = program.gated ? int(problem_.n()) : int(program.interleaved),
            .column_factor = program.interleaved ? 2 : 1,
            .stores_d = program.stores_d,
            .column_major = column_major,
            .row_groups = problem_.row_groups()};
  }

  static MatrixArgument without_map(const MatrixBatch& matrix, BatchCounts batches) {
    return {
        .map = {}, .view = view_of(matrix, batches.inner), .rows = int(matrix.rows), .columns = int(matrix.columns)};
  }

  // K runs along the columns, and a tile takes `extent` of the rows. 2^multicast_log2 blocks load a part of it each.
  // If groups divide the rows, each has `group_rows`.
  [[nodiscard]] OperandArgument operand_argument(const MatrixBatch& matrix, BatchCounts batches, int extent,
                                                 arch::Major major, u32 multicast_log2 = 0, i64 group_rows = 0) const {
    OperandArgument argument{without_map(matrix, batches), {}, {}};
    if (group_rows != 0) argument.rows = int(group_rows);
    if (!plan_.loads_by_tma) return argument;
    const int bytes = size_of(matrix.dtype),
              row_bytes = kernel_.conv.exists ? 128 : std::min(kernel_.tile.k * bytes, 128);
    const LoadBox box = load_box(extent, row_bytes / bytes, major, multicast_log2);
    const int k = std::min(box.k, kernel_.tile.k / kernel_.taps_along_k());
    const auto map = [&](const MatrixBatch& rows, int box_columns, int box_rows) {
      return tiled_map(rows, batches, box_columns, box_rows, arch::Swizzle(row_bytes),
                       {.rounds_to_tf32 = kernel_.math == Math::tf32});
    };
    if (major == arch::Major::mn) {
      argument.map = map(transposed(matrix), box.rows, k);
      return argument;
    }
    argument.map = map(matrix, k, box.rows);
    const int left_over = argument.rows % box.rows;
    argument.edge_map = left_over != 0 ? map(matrix, k, left_over) : argument.map;
    return argument;
  }

  // `d` is the result or the partial sums, in the caller's orientation. Each slice has its own outer batches.
  [[nodiscard]] MatrixArgument result_argument(const MatrixBatch& d) const {
    return output_argument(kernel_.swapped ? transposed(d) : d, kernel_.d.layout, plan_.store_box);
  }

  [[nodiscard]] MatrixArgument output_argument(const MatrixBatch& oriented, Layout layout,
                                               const std::optional<StoreBox>& box) const {
    BatchCounts batches = plan_.tiled.extents.batches;
    MatrixArgument argument = without_map(oriented, batches);
    argument.hint = plan_.result_hint;
    if (plan_.partial_sums) batches.outer *= plan_.partial_sums->slices;
    if (box)
      argument.map = tiled_map(as_row_major(oriented, layout), batches, box->length, box->rows,
                               arch::Swizzle(box->length * size_of(oriented.dtype)), {.adds = kernel_.d.accumulates});
    return argument;
  }

  const LaunchPlan& plan_;
  const KernelSpec& kernel_;
  const Problem& problem_;
  char* workspace_;
  TensorMapEncoder& encoder_;

 private:
  struct MapArithmetic {
    bool rounds_to_tf32 = false, adds = false;
  };

  // Of a row-major matrix.
  [[nodiscard]] arch::TensorMap tiled_map(const MatrixBatch& matrix, BatchCounts batches, int box_columns, int box_rows,
                                          arch::Swizzle swizzle, MapArithmetic arithmetic) const {
    const BatchCounts distinct = distinct_matrices(matrix, batches);
    const int bytes = size_of(matrix.dtype);
    return encoder_.encode(
        {.data = matrix.data,
         .element_bytes = bytes,
         .rank = 4,
         .extents = {u64(matrix.columns), u64(matrix.rows), u64(distinct.inner), u64(distinct.outer)},
         .byte_strides = {u64(matrix.row_stride * bytes), u64(from_end(matrix.batch_strides, 0, 0) * bytes),
                          u64(from_end(matrix.batch_strides, 1, 0) * bytes)},
         .box = {u32(box_columns), u32(box_rows), 1, 1},
         .swizzle = swizzle,
         .round_to_tf32 = arithmetic.rounds_to_tf32,
         .adds_floats = arithmetic.adds});
  }
};

// Calls start(launch, arguments) for each launch of the plan, in order, except those of `run_last_launches`.
template <class Kind> void run_launches(const LaunchPlan& plan, const Kind& binder, auto&& start) {
  for (const Launch& launch : plan.launches) {
    switch (launch.kind) {
      case KernelKind::clear_rest: start(launch, binder.clear_rest()); break;
      case KernelKind::repack: start(launch, binder.repack(launch.operand)); break;
      case KernelKind::gather:
        if constexpr (requires { binder.gather(); }) start(launch, binder.gather());
        break;
      case KernelKind::unfold:
        if constexpr (requires { binder.unfold(0); }) start(launch, binder.unfold(launch.operand));
        break;
      case KernelKind::merge_filter:
        if constexpr (requires { binder.merge_filter(); }) start(launch, binder.merge_filter());
        break;
      case KernelKind::clear: start(launch, binder.clear(launch)); break;
      case KernelKind::main:
        if (!plan.kernel.symmetric)
          start(launch, binder.main());
        else if constexpr (requires { binder.symmetric_main(); })
          start(launch, binder.symmetric_main());
        break;
      case KernelKind::splitk_reduce: start(launch, binder.splitk_reduce()); break;
      case KernelKind::quantize_rows: start(launch, binder.quantize_rows(launch.operand)); break;
      case KernelKind::reduce_partials: break;
    }
  }
}

// These run once for a whole problem, even if the others loop over some of its batch dimensions.
void run_last_launches(const LaunchPlan& plan, const Problem& problem, char* workspace, auto&& start) {
  for (const Launch& launch : plan.launches)
    if (launch.kind == KernelKind::reduce_partials)
      start(launch, partials_arguments(problem, plan.partials, workspace, launch.operand));
}

}  // namespace estoc::detail
