// Host only: the kernels and the workspace that a product needs under one config.
// A kernel covers the last two batch dimensions of a problem, the "outer" and the "inner" one.
#pragma once

#include <estoc/kernel/defaults.hpp>
#include <estoc/kernel/refusal.hpp>
#include <estoc/op/gemm_forms.hpp>

namespace estoc::detail {

inline constexpr i64 max_gpu_extent = (1LL << 31) - 4096;  // leaves room for a cluster's tiles past the edge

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

// From a completed spec in the caller's terms to the kernel that serves it.
constexpr KernelSpec kernel_for(KernelSpec spec) {
  Config& config = spec.config;
  // Repacking turns the operands that a kernel would read slowly, or not at all. Tensor cores want them along K, unless
  // ldmatrix or wgmma can turn them or their elements are wide; SIMT cores want wide elements across K.
  const int bytes = spec.inputs.bytes();
  const bool gemv = config.schedule == Schedule::gemv;
  const bool widest = config.schedule == Schedule::multistage && config.alignment * bytes == 16;
  const bool along_k = spec.uses_wgmma() ? bytes != 2 : widest && bytes == 1 && !uses_simt(spec);
  if (along_k || (gemv && !swaps_operands(spec))) spec.a = Layout::row_major;
  if (along_k || (gemv && swaps_operands(spec))) spec.b = Layout::column_major;
  if (widest && bytes >= 4 && uses_simt(spec)) {
    spec.a = Layout::column_major;
    spec.b = Layout::row_major;
  }
  if (config.split_k <= 1) config.reduction = Reduction::parallel;
  if (config.split_k > 1 && config.reduction == Reduction::parallel) {  // the epilogue runs when slices are added up
    spec.output = spec.inputs.sum();
    spec.aligned_output = spec.light_epilogue = true;
  }
  if (gemv) spec.aligned_output = true;
  if (!spec.uses_wgmma()) spec.light_epilogue = true;
  config.split_k = config.swizzle = 0;  // run-time values
  return spec;
}

struct Repacking {
  bool a, b;
};

// Which operands a kernel cannot read where they are.
inline Repacking repacking_for(const KernelSpec& kernel, const GemmForms& forms) {
  if (kernel.splits_floats()) return {true, true};
  const int needed = kernel.uses_wgmma() ? kernel.inputs.in_bytes(16) : kernel.config.alignment;
  const bool gemv = kernel.config.schedule == Schedule::gemv;
  const auto lacks = [&](MatrixForm form, Layout layout) {
    return needed > 1 &&
           (form.layout != layout || (kernel.uses_wgmma() ? form.alignment : form.whole_alignment) < needed);
  };
  // Beside a matrix that is stored across K, the GEMV kernel reads its vector by elements.
  const bool only_a = gemv && kernel.a_major() == arch::Major::mn, only_b = gemv && kernel.b_major() == arch::Major::mn;
  return {!only_b && lacks(forms.a, kernel.a), !only_a && lacks(forms.b, kernel.b)};
}

// Of K, none of them empty; 0 when K is.
inline int slice_count(i64 k, const KernelSpec& spec) {
  const Config& config = spec.config;
  const int steps = int(ceil_div<i64>(spec.depth_for(k), config.tile.k));
  return steps == 0 ? 0 : ceil_div(steps, ceil_div(steps, std::min(config.split_k, steps)));
}

inline double tile_count(i64 batches, i64 m, i64 n, TileShape tile) {
  return double(batches) * double(ceil_div<i64>(m, tile.m)) * double(ceil_div<i64>(n, tile.n));
}

struct GemmPlan {
  KernelSpec kernel;
  int slices, swizzle;
  bool finishes;  // a second kernel adds the slices and applies the epilogue
  // The parts of the workspace, in this order: repacked operands, the sums of a split K, a serial split's counters.
  i64 a_bytes = 0, b_bytes = 0, sum_bytes = 0, counter_bytes = 0;

  [[nodiscard]] i64 workspace_bytes() const { return a_bytes + b_bytes + sum_bytes + counter_bytes; }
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

// For a completed spec.
inline GemmPlan plan_steps(const GemmProblem& problem, const GemmForms& forms, const KernelSpec& wanted) {
  const Config& config = wanted.config;
  GemmPlan plan{.kernel = kernel_for(wanted),
                .slices = slice_count(problem.k(), wanted),
                .swizzle = config.swizzle,
                .finishes = problem.k() == 0 || (config.split_k > 1 && config.reduction == Reduction::parallel)};
  if (plan.slices == 0) return plan;
  if (wanted.depth_for(problem.k()) > max_gpu_extent)
    raise<ArgumentError>("K is ", problem.k(), ", but with math tf32x3 it must not pass ", max_gpu_extent / 3,
                         "; split the product");
  const BatchCounts batches = kernel_batches(problem);
  const auto copy_bytes = [&](const MatrixBatch& matrix, Layout layout) {
    return round_up<i64>((wanted.splits_floats() ? 3 : 1) * distinct_batches(matrix, batches).total() *
                             packed_bytes(matrix, layout, matrix.dtype),
                         256);
  };
  const Repacking repacks = repacking_for(plan.kernel, forms);
  if (repacks.a) plan.a_bytes = copy_bytes(problem.a, plan.kernel.a);
  if (repacks.b) plan.b_bytes = copy_bytes(problem.b, plan.kernel.b);
  const double tiles = tile_count(batches.total(), problem.m(), problem.n(), config.tile);
  if (tiles * plan.slices > max_gpu_extent)
    raise<ArgumentError>("config gives ", i64(tiles), " tiles in ", plan.slices,
                         " slices, more than 2^31 in all; lower split_k, or use a larger tile");
  const DType sum = wanted.inputs.sum();
  if (plan.finishes) plan.sum_bytes = plan.slices * batches.total() * packed_bytes(problem.d, wanted.d, sum);
  if (plan.kernel.config.reduction == Reduction::serial) {
    plan.sum_bytes = i64(tiles) * config.tile.m * config.tile.n * config.warps.k * size_of(sum);
    plan.counter_bytes = (i64(tiles) + 1) * i64(sizeof(u32));
  }
  return plan;
}

}  // namespace estoc::detail
