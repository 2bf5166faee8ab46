// Host only: the kernel arguments of a matrix product.
#pragma once

#include <estoc/launch/binder.hpp>

namespace estoc::detail {

class GemmBinder : public Binder {
 public:
  using Binder::Binder;

  [[nodiscard]] RepackArguments repack(int operand) const { return repack_of(source(operand), operand); }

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
  // With K along the columns.
  [[nodiscard]] MatrixBatch source(int operand) const {
    return operand == 0 ? MatrixBatch(problem_.a) : transposed(problem_.b);
  }

  [[nodiscard]] OperandArgument input(int operand, int extent, u32 multicast_log2) const {
    const BatchCounts batches = plan_.tiled.extents.batches;
    MatrixBatch matrix = after_repack(source(operand), operand);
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
