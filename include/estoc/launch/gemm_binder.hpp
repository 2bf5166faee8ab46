// Host only: the kernel arguments of a matrix product.
#pragma once

#include <estoc/launch/binder.hpp>

namespace estoc::detail {

class GemmBinder : public Binder {
 public:
  using Binder::Binder;

  [[nodiscard]] RepackArguments repack(int operand) const {
    const OperandCopy& copy = *plan_.copies[operand];
    const MatrixBatch rows = as_row_major(source(operand), copy.layout);
    return {copy.grid, view_of(rows, copy.matrices.inner), int(rows.columns), address(copy.range), operand};
  }

  [[nodiscard]] GemmArguments main() const {
    const ClusterLog2 cluster = plan_.work.order.cluster;
    const int first = kernel_.swapped ? 1 : 0;
    return {.a = input(first, kernel_.tile.m, cluster.n),
            .b = input(1 - first, kernel_.result_columns(), cluster.m),
            .d = result_argument(plan_.partial_sums ? partial_sums() : problem_.d),
            .order = plan_.work.order,
            .split = split_workspace(),
            .stream_k = plan_.work.stream_k,
            .groups = problem_.groups().offsets,
            .k_threads_log2 = plan_.work.k_threads_log2};
  }

  [[nodiscard]] SplitKReduceArguments splitk_reduce() const { return reduce_of(partial_sums()); }

 private:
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

  // With K along the columns.
  [[nodiscard]] MatrixBatch source(int operand) const {
    return operand == 0 ? MatrixBatch(problem_.a) : transposed(problem_.b);
  }

  [[nodiscard]] OperandArgument input(int operand, int extent, u32 multicast_log2) const {
    const BatchCounts batches = plan_.tiled.extents.batches;
    MatrixBatch matrix = source(operand);
    if (const std::optional<OperandCopy>& copy = plan_.copies[operand])
      matrix = packed(matrix, address(copy->range), copy->layout, copy->pitch, copy->matrices);
    matrix.columns = plan_.tiled.kernel_k;
    OperandArgument argument =
        operand_argument(matrix, batches, extent, plan_.operand_spec(operand).major, multicast_log2);
    argument.hint = plan_.operand_hints[operand];
    if (const auto& scales = (operand == 0 ? problem_.a : problem_.b).block_scales)
      argument.scales = view_of(operand == 0 ? scales->factors : transposed(scales->factors), batches.inner);
    return argument;
  }

  [[nodiscard]] MatrixBatch partial_sums() const {
    const PartialSums& partial = *plan_.partial_sums;
    const BatchCounts results = plan_.tiled.result_batches();
    return packed(
        {.dtype = kernel_.accumulator(), .rows = problem_.m(), .columns = problem_.b.columns, .batch_strides = {}},
        address(partial.range), partial.layout, partial.pitch, {results.outer * partial.slices, results.inner});
  }
};

}  // namespace estoc::detail
