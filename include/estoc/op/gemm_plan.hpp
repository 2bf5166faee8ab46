// Host only: the kernels and the workspace that a product needs under one config.
// A kernel covers the last two batch dimensions of a problem, the "outer" and the "inner" one.
#pragma once

#include <estoc/kernel/refusal.hpp>
#include <estoc/op/gemm_problem.hpp>

namespace estoc::detail {

inline constexpr i64 max_gpu_extent = (1LL << 31) - 4096;  // leaves room for a cluster's tiles past the edge

// How a matrix reaches the kernel. If not `aligned`, an operand is repacked, and a result is stored by elements.
struct MatrixForm {
  Layout layout;
  bool aligned;
};

struct GemmForms {
  MatrixForm a, b, d;
};

// A matrix turned so that its rows are the lines along which it is stored.
inline MatrixBatch as_lines(const MatrixBatch& matrix, Layout layout) {
  return layout == Layout::row_major ? matrix : transposed(matrix);
}

// Whether lines are contiguous and start on multiples of `bytes`, as TMA and vector accesses need.
inline bool has_aligned_lines(const MatrixBatch& matrix, Layout layout, int bytes = 16) {
  const MatrixBatch lines = as_lines(matrix, layout);
  const auto fits = [&](i64 stride) {
    return stride >= 0 && stride < 1LL << 37 && stride * size_of(matrix.dtype) % bytes == 0;
  };
  return reinterpret_cast<std::uintptr_t>(matrix.data) % bytes == 0 &&
         (lines.columns == 1 || lines.column_stride == 1) && fits(lines.row_stride) &&
         std::all_of(matrix.batch_strides.begin(), matrix.batch_strides.end(), fits);
}

inline MatrixForm form_of(const MatrixBatch& matrix, Layout preferred) {
  const MatrixBatch lines = as_lines(matrix, preferred);
  if (has_aligned_lines(matrix, preferred)) return {preferred, true};
  if (lines.rows > 1 && has_aligned_lines(matrix, transposed(preferred))) return {transposed(preferred), true};
  const bool turn =
      lines.rows > 1 && (lines.columns == 1 || std::abs(lines.row_stride) < std::abs(lines.column_stride));
  return {turn ? transposed(preferred) : preferred, false};
}

// A TMA store writes whole 16-byte pieces even where a line ends inside one, which would spoil the padding.
inline MatrixForm as_result(const MatrixBatch& d, MatrixForm form) {
  return {form.layout, form.aligned && as_lines(d, form.layout).columns * size_of(d.dtype) % 16 == 0};
}

inline GemmForms forms_of(const GemmProblem& problem) {
  return {form_of(problem.a, Layout::row_major), form_of(problem.b, Layout::column_major),
          as_result(problem.d, form_of(problem.d, Layout::row_major))};
}

struct BatchCounts {
  i64 outer, inner;
  [[nodiscard]] i64 total() const { return outer * inner; }
};

inline BatchCounts kernel_batches(const GemmProblem& problem) {
  return {from_end(problem.batch, 1, 1), from_end(problem.batch, 0, 1)};
}

// The matrices that really exist: a broadcast dimension counts once.
inline BatchCounts distinct_batches(const MatrixBatch& matrix, BatchCounts batches) {
  return {from_end(matrix.batch_strides, 1, 0) != 0 ? batches.outer : 1,
          from_end(matrix.batch_strides, 0, 0) != 0 ? batches.inner : 1};
}

// Of one dense copy of a matrix, whose lines are padded to 16 bytes.
inline i64 packed_pitch(const MatrixBatch& matrix, Layout layout, DType type) {
  return round_up<i64>(layout == Layout::row_major ? matrix.columns : matrix.rows, 16 / size_of(type));
}
inline i64 packed_bytes(const MatrixBatch& matrix, Layout layout, DType type) {
  return packed_pitch(matrix, layout, type) * (layout == Layout::row_major ? matrix.rows : matrix.columns) *
         size_of(type);
}

// With a split K the kernel writes plain f32 sums, and the epilogue runs when they are added up.
ESTOC_HOST_DEVICE constexpr KernelSpec kernel_for(KernelSpec wanted) {
  if (wanted.config.split_k > 1) {
    wanted.output = DType::f32;
    wanted.aligned_output = wanted.light_epilogue = true;
  }
  wanted.config.split_k = 0;  // a run-time value
  return wanted;
}

struct GemmPlan {
  KernelSpec kernel;
  GemmForms forms;
  int slices;                                   // of K, none of them empty; 0 when K is
  bool finishes;                                // a second kernel adds the slices and applies the epilogue
  i64 a_bytes = 0, b_bytes = 0, sum_bytes = 0;  // the parts of the workspace, in this order

  [[nodiscard]] i64 workspace_bytes() const { return a_bytes + b_bytes + sum_bytes; }
};

inline void check_gpu_extents(const GemmProblem& problem) {
  const double batches = double(kernel_batches(problem).total());
  const double pieces = batches * double(ceil_div(problem.m(), 64LL)) * double(ceil_div(problem.n(), 64LL));
  const double elements = batches * double(problem.k()) * double(std::max(problem.m(), problem.n()));
  if (std::max({problem.m(), problem.n(), problem.k()}) > max_gpu_extent || pieces > 0x1p27 || elements > 0x1p56)
    raise<ArgumentError>("a product of ", problem.m(), " x ", problem.n(), " x ", problem.k(), " in batches ",
                         problem.batch, " is too large for one GPU call, which takes extents up to ", max_gpu_extent,
                         " and 2^27 tiles of 64 x 64; split it");
}

inline GemmPlan plan_steps(const GemmProblem& problem, const GemmForms& forms, const KernelSpec& wanted) {
  const int steps = int(ceil_div<i64>(problem.k(), stage_depth)), split = std::max(wanted.config.split_k, 1);
  GemmPlan plan{.kernel = kernel_for(wanted),
                .forms = forms,
                .slices = steps == 0 ? 0 : ceil_div(steps, ceil_div(steps, std::min(split, steps))),
                .finishes = split > 1 || steps == 0};
  if (steps == 0) return plan;
  const BatchCounts batches = kernel_batches(problem);
  const auto repack_bytes = [&](const MatrixBatch& matrix, MatrixForm form) {
    const i64 copies = form.aligned ? 0 : distinct_batches(matrix, batches).total();
    return round_up<i64>(copies * packed_bytes(matrix, form.layout, matrix.dtype), 256);
  };
  plan.a_bytes = repack_bytes(problem.a, forms.a);
  plan.b_bytes = repack_bytes(problem.b, forms.b);
  const TileShape tile = wanted.config.tile;
  const i64 tiles = batches.total() * ceil_div<i64>(problem.m(), tile.m) * ceil_div<i64>(problem.n(), tile.n);
  if (tiles * plan.slices > max_gpu_extent)
    raise<ArgumentError>("config gives ", tiles, " tiles in ", plan.slices,
                         " slices, more than 2^31 in all; lower split_k");
  if (plan.finishes)
    plan.sum_bytes = plan.slices * batches.total() * packed_bytes(problem.d, forms.d.layout, DType::f32);
  return plan;
}

}  // namespace estoc::detail
