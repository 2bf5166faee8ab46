// Host only: the kernel arguments of a matrix product.
#pragma once

#include <estoc/launch/binder.hpp>

namespace estoc::detail {

class GemmBinder : public Binder {
 public:
  using Binder::Binder;

  [[nodiscard]] RepackArguments repack(int operand) const {
    const OperandCopy& copy = *plan_.copies[operand];
    MatrixBatch from = operand == 2 ? problem_.scales_to_gather->scales : source(operand);
    if (copy.repack.complex != ComplexForm::none)
      from.column_stride = operand == 0 ? problem_.a.column_stride : problem_.b.row_stride;
    const MatrixBatch rows = as_row_major(from, copy.layout);
    return {
        copy.grid,          view_of(rows, copy.matrices.inner),   int(rows.columns), address(copy.range), operand, {},
        problem_.a.indices, operand == 1 && problem_.b.conjugated};
  }

  [[nodiscard]] GatherArguments gather() const {
    const OperandCopy& copy = *plan_.copies[0];
    const std::optional<BlockScaleArray>& scales = problem_.a.block_scales;
    MatrixBatch order = problem_.b;
    order.data += sections_of(*problem_.b.quantization).order;
    order.column_stride = 1;
    for (int i = 0; i < order.batch_strides.size(); ++i) order.batch_strides[i] /= i64(sizeof(int));
    return {.grid = copy.grid,
            .from = view_of(problem_.a, copy.matrices.inner),
            .scales = scales ? view_of(scales->factors, copy.matrices.inner) : StridedView{},
            .row_groups = problem_.groups().offsets,
            .order = view_of(order, plan_.tiled.extents.batches.inner),
            .rows = problem_.a.indices,
            .columns = int(problem_.a.columns),
            .row_length = int(problem_.k()),
            .to = address(copy.range)};
  }

  [[nodiscard]] GemmArguments main() const {
    const ClusterLog2 cluster = plan_.work.order.cluster;
    const int first = kernel_.swapped ? 1 : 0;
    GemmArguments arguments{.a = input(first, kernel_.result_rows(), cluster.n),
                            .b = input(1 - first, kernel_.result_columns(), cluster.m),
                            .d = result_argument(plan_.partial_sums ? partial_sums() : problem_.d),
                            .order = plan_.work.order,
                            .split = split_workspace(),
                            .stream_k = plan_.work.stream_k,
                            .groups = problem_.groups().offsets,
                            .k_threads_log2 = plan_.work.k_threads_log2};
    if (kernel_.d.interleaved) arguments.d.columns *= 2;  // the tile scheduler counts those of b
    return arguments;
  }

  [[nodiscard]] SymmetricArguments symmetric_main() const {
    const MatrixBatch d = plan_.partial_sums ? partial_sums() : problem_.d;
    return {main(),
            output_argument(kernel_.swapped ? d : transposed(d), transposed(kernel_.d.layout), plan_.mirror_box),
            plan_.tiled.triangle(kernel_.swapped)};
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
    MatrixBatch matrix = operand == 0 ? problem_.a.along_k(false) : problem_.b.along_k(true);
    matrix.rows = plan_.operand_spec(operand).stored_rows(int(matrix.rows));
    return matrix;
  }

  [[nodiscard]] OperandArgument input(int operand, int extent, u32 multicast_log2) const {
    const BatchCounts batches = plan_.tiled.extents.batches;
    if (operand == 1 && problem_.b.quantization) return quantized_input(extent);
    MatrixBatch matrix = source(operand);
    matrix.dtype = plan_.operand_spec(operand).stored;
    if (const std::optional<OperandCopy>& copy = plan_.copies[operand])
      matrix = packed(matrix, address(copy->range), copy->layout, copy->pitch, copy->matrices);
    matrix.columns = plan_.tiled.kernel_k;
    const OperandSpec& spec = plan_.operand_spec(operand);
    OperandArgument argument = spec.gathered() != Axis::none
                                   ? OperandArgument{without_map(matrix, batches), {}, {}}
                                   : operand_argument(matrix, batches, extent, spec.major, multicast_log2);
    if (spec.gathered() != Axis::none) argument.indices = problem_.a.indices;
    argument.hint = plan_.operand_hints[operand];
    if (const auto& scales = (operand == 0 ? problem_.a : problem_.b).block_scales)
      argument.scales = view_of(operand == 0 ? scales->factors : transposed(scales->factors), batches.inner);
    return argument;
  }

  // A tile takes `extent` of its columns.
  [[nodiscard]] OperandArgument quantized_input(int extent) const {
    const BatchCounts batches = plan_.tiled.extents.batches, distinct = distinct_matrices(problem_.b, batches);
    const auto [data, sections, packing] = packed_matrix(problem_.b.data, *problem_.b.quantization);
    const i64 k = problem_.k(), row_blocks = sections.row_blocks;
    const auto describe = [&](u8* first, int block_bytes, int block_k, StridedView& view, arch::TensorMap& map) {
      view = view_of(problem_.b, batches.inner);
      view.data = first;
      view.row_stride = block_bytes;
      view.column_stride = row_blocks * block_bytes;
      if (!plan_.loads_by_tma || block_bytes == 0) return;
      const u32 words = block_bytes / 4;
      map = encoder_.encode({.data = first,
                             .element_bytes = 4,
                             .rank = 5,
                             .extents = {words, u64(row_blocks), u64(ceil_div<i64>(k, block_k)), u64(distinct.inner),
                                         u64(distinct.outer)},
                             .byte_strides = {u64(view.row_stride), u64(view.column_stride),
                                              u64(view.inner_batch_stride), u64(view.outer_batch_stride)},
                             .box = {words, u32(extent / packed_rows), u32(ceil_div(kernel_.tile.k, block_k)), 1, 1}});
    };
    OperandArgument argument{without_map(source(1), batches), {}, {}};
    argument.columns = int(k);
    argument.hint = plan_.operand_hints[1];
    describe(data + sections.codes, packing.code_block_bytes(), packed_k, argument.view, argument.map);
    describe(data + sections.scales, packing.scale_block_bytes(), packing.scale_block_k(), argument.scales,
             argument.scale_map);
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
