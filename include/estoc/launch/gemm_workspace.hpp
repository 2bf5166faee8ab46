// Host only: the shapes of a matrix product's workspace, and its L2 hints.
#pragma once

#include <estoc/launch/launch_plan.hpp>
#include <estoc/launch/tiling.hpp>

namespace estoc::detail {

inline std::optional<OperandCopy> gemm_operand_copy(const ProblemSignature& signature, const LaunchPlan& plan,
                                                    int operand) {
  const TiledGemm& tiled = plan.tiled;
  const bool gathers = operand == 0 && signature.gather;
  const Axis gathered =
      operand == 0 && tiled.traits.a.gathered == Axis::none ? signature.traits.a.gathered : Axis::none;
  if (!gathers && gathered == Axis::none && !needs_repack(signature, tiled, operand)) return {};
  const LayoutInfo& array = operand == 0 ? signature.a : signature.b;
  const OperandSpec& spec = plan.operand_spec(operand);
  i64 rows = operand == 0 ? tiled.extents.m : spec.stored_rows(int(tiled.extents.n)), columns = tiled.extents.k;
  i64& length = spec.major == arch::Major::k ? columns : rows;
  length = with_rules(tiled.config, [&](auto rules) { return rules.padded_length(tiled.traits, length); });
  const Layout layout = layout_of(spec.major);
  const bool only_copies = !gathers && gathered == Axis::none && !(operand == 1 && signature.traits.b.is_complex);
  // To transpose by vectors, a thread takes a square of elements, so a small operand would leave SMs idle.
  const double squares = double(array.matrices.total()) * double(rows) * double(columns) /
                         (array.length_alignment * array.length_alignment);
  const bool transposes_vectors = only_copies && array.layout == transposed(layout) &&
                                  array.length_alignment * spec.bytes() == 16 &&
                                  squares >= double(utility_threads) * plan.multiprocessors;
  OperandCopy copy =
      repacked_copy({spec.bytes(), tiled.splits_tf32x3(), transposes_vectors ? array.length_alignment : 1},
                    array.matrices, rows, columns, layout, array.stride_order);
  copy.repack.gathered = spec.major == arch::Major::k ? gathered : transposed(gathered);
  const bool expands = operand == 1 && signature.traits.b.is_complex && !spec.is_compact_complex();
  if (expands || (signature.traits.b.is_complex && array.alignment == 0)) {
    copy.repack.complex = expands ? ComplexForm::expanded : ComplexForm::compact;
    copy.repack.k_major = spec.major == arch::Major::k;
  }
  if (gathers) {
    copy.kind = KernelKind::gather;
    copy.gather = *signature.gather;
  }
  return copy;
}

// In the layout that the main kernel writes fastest. Each has all of B's columns, even if the result takes two.
inline PartialSums gemm_partial_sums(const LaunchPlan& plan, int slices) {
  const TiledGemm& tiled = plan.tiled;
  const Layout layout = plan.kernel.swapped ? transposed(plan.kernel.d.layout) : plan.kernel.d.layout;
  const bool row_major = layout == Layout::row_major;
  const i64 m = tiled.extents.m, n = tiled.extents.n, matrices = tiled.result_batches().total();
  return {
      .slices = slices,
      .layout = layout,
      .rows = matrices * (row_major ? m : n),
      .pitch = round_up<i64>(row_major ? n : m, 16 / size_of(tiled.traits.accumulator())),
      .grid = row_major ? row_grid(matrices, m, tiled.result_columns()) : row_grid(matrices, tiled.result_columns(), m),
      .grid_layout = layout};
}

// An operand that is read once, and would fill much of L2, should not evict what others will read again. Beside a large
// result, the hint only slows the writes.
inline arch::L2Hint gemm_operand_hint(const ProblemSignature& signature, const LaunchPlan& plan, int operand) {
  const TiledGemm& tiled = plan.tiled;
  const KernelSpec& kernel = plan.kernel;
  const OrientedResult result(tiled, kernel);
  const bool is_kernel_a = (operand == 0) != kernel.swapped;
  const i64 other_extent = is_kernel_a ? result.columns : result.rows;
  const i64 other_tile = is_kernel_a ? kernel.result_columns() : kernel.result_rows(),
            batches = tiled.extents.batches.total();
  // Where groups divide the other side, a group of twice the average size decides.
  const bool is_grouped = operand == 1 && tiled.traits.ragged == Ragged::m;
  const bool is_read_once = (is_grouped ? 2 * other_extent <= other_tile * batches : other_extent <= other_tile) &&
                            (operand == 0 ? signature.a : signature.b).matrices.total() == batches;
  const double bytes = double(batches) * double(operand == 0 ? tiled.extents.m : tiled.extents.n) *
                       double(tiled.kernel_k) * plan.operand_spec(operand).bytes_per_element();
  const double result_bytes = double(signature.d.matrices.total()) * double(tiled.extents.m) *
                              double(tiled.result_columns()) * size_of(tiled.traits.d.type);
  constexpr double large_bytes = 8 << 20;
  return is_read_once && bytes >= std::max(large_bytes, 8 * result_bytes) ? arch::L2Hint::evict_first
                                                                          : arch::L2Hint::normal;
}

}  // namespace estoc::detail
