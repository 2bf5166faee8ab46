// Host only: a binder turns a plan and a problem's addresses into the arguments of each launch. This is the part that
// matrix products and convolutions share.
#pragma once

#include <estoc/kernel/arguments.hpp>
#include <estoc/launch/image_views.hpp>
#include <estoc/launch/launch_plan.hpp>
#include <estoc/launch/problem.hpp>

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
      plan.epilogue_sees_matrices ? as_result_matrices(array, plan.tiled.conv->shape).value_or(array) : array;
  return !plan.partial_sums && plan.kernel.swapped ? transposed(matrices) : matrices;
}

// The batches of those arrays.
inline BatchCounts epilogue_batches(const Problem& problem, const LaunchPlan& plan) {
  return plan.epilogue_sees_matrices ? plan.tiled.extents.batches : problem.kernel_batches();
}

class Binder {
 public:
  Binder(const LaunchPlan& plan, const Problem& problem, char* workspace, TensorMapEncoder& encoder)
      : plan_(plan), kernel_(plan.kernel), problem_(problem), workspace_(workspace), encoder_(encoder) {}

  [[nodiscard]] ClearRestArguments clear_rest() const {
    const MatrixBatch& d = problem_.d;
    return {problem_.groups().offsets, reinterpret_cast<u8*>(d.data), int(d.rows), d.columns * size_of(d.dtype)};
  }

  [[nodiscard]] ClearArguments clear(const Launch& launch) const { return {launch.grid, split_workspace().counters}; }

 protected:
  // Matrices of this shape, one after another at `memory`.
  static MatrixBatch packed(MatrixBatch matrix, char* memory, Layout layout, i64 pitch, BatchCounts matrices) {
    const bool row_major = layout == Layout::row_major;
    const i64 size = pitch * (row_major ? matrix.rows : matrix.columns);
    matrix.data = memory;
    matrix.row_stride = row_major ? pitch : 1;
    matrix.column_stride = row_major ? 1 : pitch;
    matrix.batch_strides = {matrices.outer > 1 ? matrices.inner * size : 0, matrices.inner > 1 ? size : 0};
    return matrix;
  }

  [[nodiscard]] char* address(const WorkspaceRange& range) const { return workspace_ + range.offset; }

  [[nodiscard]] RepackArguments repack_of(const MatrixBatch& source, int operand) const {
    const OperandCopy& copy = *plan_.copies[operand];
    const MatrixBatch rows = as_row_major(source, copy.layout);
    return {copy.grid, view_of(rows, copy.matrices.inner), int(rows.columns), address(copy.range), operand};
  }

  // `source` itself, or its copy if the plan repacks it.
  [[nodiscard]] MatrixBatch after_repack(const MatrixBatch& source, int operand) const {
    const std::optional<OperandCopy>& copy = plan_.copies[operand];
    return copy ? packed(source, address(copy->range), copy->layout, copy->pitch, copy->matrices) : source;
  }

  [[nodiscard]] SplitWorkspace split_workspace() const {
    return {reinterpret_cast<u32*>(address(plan_.fixup_counters)), address(plan_.fixup_tiles)};
  }

  // `sums` has d's dimensions.
  [[nodiscard]] SplitKReduceArguments reduce_of(const MatrixBatch& sums) const {
    const PartialSums& partial = *plan_.partial_sums;
    const i64 inner_batches = problem_.kernel_batches().inner;
    const Groups groups = problem_.groups();
    return {.grid = partial.grid,
            .partial_sums = view_of(sums, inner_batches),
            .d = view_of(problem_.d, inner_batches),
            .slice_stride = partial.rows * partial.pitch,
            .slices = partial.slices,
            .second_offset = int(sums.columns - problem_.d.columns),
            .column_major = partial.grid_layout == Layout::column_major,
            .row_groups = groups.ragged == Ragged::m ? groups.offsets : GroupOffsets{},
            .transposed_columns = partial.in_chunks ? int(problem_.d.columns) : 0};
  }

  static MatrixArgument without_map(const MatrixBatch& matrix, BatchCounts batches) {
    return {
        .map = {}, .view = view_of(matrix, batches.inner), .rows = int(matrix.rows), .columns = int(matrix.columns)};
  }

  // K runs along the columns, and a tile takes `extent` of the rows. 2^multicast_log2 blocks load a part of it each.
  [[nodiscard]] OperandArgument operand_argument(const MatrixBatch& matrix, BatchCounts batches, int extent,
                                                 arch::Major major, u32 multicast_log2 = 0) const {
    OperandArgument argument{without_map(matrix, batches), {}, {}};
    if (!plan_.loads_by_tma) return argument;
    const LoadBox box = load_box(extent, kernel_.a.elements_in(128), major, multicast_log2);
    const bool to_tf32 = kernel_.math == Math::tf32;
    if (major == arch::Major::mn) {
      argument.map = tiled_map(transposed(matrix), batches, box.rows, box.k, to_tf32);
      return argument;
    }
    argument.map = tiled_map(matrix, batches, box.k, box.rows, to_tf32);
    const int left_over = int(matrix.rows % box.rows);
    argument.edge_map = left_over != 0 ? tiled_map(matrix, batches, box.k, left_over, to_tf32) : argument.map;
    return argument;
  }

  // `d` is the result or the partial sums, in the caller's orientation. Each slice has its own outer batches.
  [[nodiscard]] MatrixArgument result_argument(const MatrixBatch& d) const {
    const MatrixBatch oriented = kernel_.swapped ? transposed(d) : d;
    BatchCounts batches = plan_.tiled.extents.batches;
    MatrixArgument argument = without_map(oriented, batches);
    argument.hint = plan_.result_hint;
    if (plan_.partial_sums) batches.outer *= plan_.partial_sums->slices;
    if (const std::optional<StoreBox>& box = plan_.store_box)
      argument.map = tiled_map(as_row_major(oriented, kernel_.d.layout), batches, box->length, box->rows, false);
    return argument;
  }

  const LaunchPlan& plan_;
  const KernelSpec& kernel_;
  const Problem& problem_;
  char* workspace_;
  TensorMapEncoder& encoder_;

 private:
  // Of a row-major matrix.
  [[nodiscard]] arch::TensorMap tiled_map(const MatrixBatch& matrix, BatchCounts batches, int box_columns, int box_rows,
                                          bool to_tf32) const {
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
         .swizzle = arch::Swizzle(box_columns * bytes),
         .round_to_tf32 = to_tf32});
  }
};

// Calls start(launch, arguments) for each launch of the plan, in order.
template <class Kind> void run_launches(const LaunchPlan& plan, const Kind& binder, auto&& start) {
  for (const Launch& launch : plan.launches()) {
    switch (launch.kind) {
      case KernelKind::clear_rest: start(launch, binder.clear_rest()); break;
      case KernelKind::repack: start(launch, binder.repack(launch.operand)); break;
      case KernelKind::unfold:
        if constexpr (requires { binder.unfold(0); }) start(launch, binder.unfold(launch.operand));
        break;
      case KernelKind::clear: start(launch, binder.clear(launch)); break;
      case KernelKind::main: start(launch, binder.main()); break;
      case KernelKind::splitk_reduce: start(launch, binder.splitk_reduce()); break;
    }
  }
}

}  // namespace estoc::detail
