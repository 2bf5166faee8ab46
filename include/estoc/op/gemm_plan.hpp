// Host only: the kernels and the workspace that a product needs under one config.
// A kernel covers the last two batch dimensions of a problem, the "outer" and the "inner" one.
#pragma once

#include <estoc/kernel/defaults.hpp>
#include <estoc/kernel/refusal.hpp>
#include <estoc/op/gemm_forms.hpp>
#include <estoc/scheduler/stream_k_partition.hpp>

namespace estoc::detail {

inline constexpr i64 max_gpu_extent = (1LL << 31) - 4096;  // leaves room for a cluster's tiles past the edge

struct BatchCounts {
  i64 outer, inner;
  [[nodiscard]] i64 total() const { return outer * inner; }
};

inline BatchCounts kernel_batches(const GemmProblem& problem) {
  return {from_end(problem.batch, 1, 1), from_end(problem.batch, 0, 1)};
}

// Groups of rows share one result.
inline BatchCounts result_batches(const GemmProblem& problem) {
  return problem.groups.ragged == Ragged::m ? BatchCounts{1, 1} : kernel_batches(problem);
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

// Of a line of a product's copy of an operand. L2 is fastest at whole cache lines, and slow at parts of a sector.
inline i64 padded_length(i64 length, const KernelSpec& kernel) {
  const i64 line = kernel.inputs.in_bytes(128);
  if (!kernel.uses_wgmma() || kernel.splits_floats() || kernel.variant.conv.on) return length;
  return round_up<i64>(length, length > 8 * line ? line : kernel.inputs.in_bytes(length > line ? 32 : 16));
}

inline MatrixBatch padded_copy(MatrixBatch matrix, Layout layout, const KernelSpec& kernel) {
  i64& length = layout == Layout::row_major ? matrix.columns : matrix.rows;
  length = padded_length(length, kernel);
  return matrix;
}

// Repacking turns the operands that a kernel would read slowly, or not at all.
constexpr void choose_layouts(KernelSpec& spec) {
  const int bytes = spec.inputs.bytes();
  const Schedule schedule = spec.config.schedule;
  if (const ConvVariant conv = spec.variant.conv; conv.on) {  // windows cannot be turned in a copy
    if (swaps_operands(spec)) spec.a = Layout::row_major;
    if (conv.pass == ConvPass::dgrad && spec.uses_wgmma() && (bytes != 2 || spec.config.tile.n % 64 != 0))
      spec.b = Layout::column_major;
    return;
  }
  const bool in_vectors = schedule == Schedule::multistage && spec.config.alignment > 1;
  const bool widest = in_vectors && spec.config.alignment * bytes == 16;
  // Tensor cores want operands along K, unless ldmatrix or wgmma can turn them or their elements are wide. SIMT cores
  // want wide elements across K. A group can start anywhere, which a piece of a line cannot.
  const bool along = spec.uses_wgmma() ? bytes != 2 : widest && bytes == 1 && !uses_simt(spec);
  const bool across = (widest && bytes >= 4 && uses_simt(spec) && !spec.variant.gated) ||
                      (in_vectors && spec.variant.ragged == Ragged::k);
  if (along || across) {
    const bool swaps = swaps_operands(spec);
    const bool turns = spec.uses_wgmma() && turns_in_registers(spec, swaps ? spec.config.tile.n : spec.config.tile.m);
    if (!turns || swaps) spec.a = across ? Layout::column_major : Layout::row_major;
    if (!turns || !swaps) spec.b = across ? Layout::row_major : Layout::column_major;
  }
  if (spec.variant.ragged == Ragged::m || (schedule == Schedule::gemv && !swaps_operands(spec)))
    spec.a = Layout::row_major;
  if (schedule == Schedule::gemv && swaps_operands(spec)) spec.b = Layout::column_major;
}

// From a completed spec in the caller's terms to the kernel that serves it.
constexpr KernelSpec kernel_for(KernelSpec spec) {
  Config& config = spec.config;
  choose_layouts(spec);
  if (config.split_k <= 1 && config.reduction != Reduction::stream_k) config.reduction = Reduction::parallel;
  if (spec.leaves_sums()) {
    spec.output = spec.inputs.sum();
    spec.light_epilogue = true;
    if (!spec.variant.conv.on) spec.aligned_output = true;
    spec.variant.conv.leaves_sums = false;
    spec.variant.gated = false;
  }
  if (spec.d == Layout::column_major &&
      (spec.variant.ragged == Ragged::m || (spec.variant.gated && !spec.uses_wgmma()))) {
    spec.aligned_output = false;
    if (spec.variant.gated) spec.d = Layout::row_major;
  }
  if (config.schedule == Schedule::gemv) spec.aligned_output = true;
  if (!spec.uses_wgmma()) spec.light_epilogue = true;
  // These are run-time values, but a small tile's reduce_buffer has room for four slices or for more.
  const bool small = config.tile.m * config.tile.n <= most_sums_beside_stages;
  config.split_k = config.reduction != Reduction::cluster ? 0
                   : small && config.split_k <= 4         ? 4
                                                          : round_up(config.split_k, 8);
  config.swizzle = 0;
  return spec;
}

struct Repacking {
  bool a, b;
};

// Which operands a kernel cannot read where they are.
inline Repacking repacking_for(const KernelSpec& kernel, const GemmForms& forms) {
  if (kernel.splits_floats()) return {true, true};
  if (kernel.config.schedule == Schedule::depthwise) return {false, false};
  const int needed = kernel.uses_wgmma() ? kernel.inputs.in_bytes(16) : kernel.config.alignment;
  const bool gemv = kernel.config.schedule == Schedule::gemv;
  const auto lacks = [&](MatrixForm form, Layout layout) {
    if (form.alignment == 0) return true;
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

// `n` counts the columns of B.
inline double tile_count(i64 batches, i64 m, i64 n, TileShape tile) {
  return double(batches) * double(ceil_div<i64>(m, tile.m)) * double(ceil_div<i64>(n, tile.n));
}

inline StreamKPartition stream_k_partition(const KernelSpec& spec, i64 batches, i64 m, i64 n, i64 k,
                                           int multiprocessors) {
  const Config& config = spec.config;
  const double units = tile_count(batches, m, n, {config.tile.m * config.cluster.m, config.tile.n * config.cluster.n});
  return {u32(std::min<double>(units, max_gpu_extent)), int(ceil_div<i64>(spec.depth_for(k), config.tile.k)),
          geometry_of(spec).resident_clusters(multiprocessors)};
}

struct GemmPlan {
  KernelSpec kernel;
  int slices, swizzle;
  bool finishes;  // a second kernel adds the slices and applies the epilogue
  // The parts of the workspace, in this order: repacked operands, sums to finish, a SplitWorkspace.
  i64 a_bytes = 0, b_bytes = 0, sum_bytes = 0, split_bytes = 0, counter_bytes = 0;
  bool unfolds = false;  // a convolution's x and w are repacked by `unfold`
  StreamKPartition stream_k{};

  [[nodiscard]] i64 workspace_bytes() const { return a_bytes + b_bytes + sum_bytes + split_bytes + counter_bytes; }

  [[nodiscard]] int slices_to_finish() const {
    return kernel.config.reduction == Reduction::parallel ? slices : std::min(slices, 1);
  }

  void reserve_for_tiles(double tiles) {
    const Config& config = kernel.config;
    if (tiles * slices > max_gpu_extent)
      raise<ArgumentError>("config gives ", i64(tiles), " tiles in ", slices,
                           " slices, more than 2^31 in all; lower split_k, or use a larger tile");
    if (config.reduction != Reduction::serial) return;
    split_bytes = i64(tiles) * config.tile.m * config.tile.n * config.warps.k * size_of(kernel.inputs.sum());
    counter_bytes = (i64(tiles) + 1) * i64(sizeof(u32));
  }

  // After `reserve_for_tiles`.
  void share_out(i64 batches, i64 m, i64 n, i64 k, int multiprocessors) {
    if (kernel.config.reduction != Reduction::stream_k) return;
    const Geometry g = geometry_of(kernel);
    stream_k = stream_k_partition(kernel, batches, m, n, k, multiprocessors);
    split_bytes =
        i64(stream_k.partial_tiles()) * g.cluster_blocks() * g.rows * g.columns * size_of(kernel.inputs.sum());
    counter_bytes =
        stream_k.partial_tiles() == 0 ? 0 : 2 * i64(sizeof(u32)) * stream_k.tiles * g.cluster_blocks() * g.tile_warps;
  }
};

inline void check_gpu_extents(const GemmProblem& problem) {
  const double batches = double(result_batches(problem).total());
  const double pieces = batches * double(ceil_div(problem.m(), 64LL)) * double(ceil_div(problem.n(), 64LL));
  const double elements = batches * double(problem.k()) * double(std::max(problem.m(), problem.n()));
  if (std::max({problem.m(), problem.b.columns, problem.k(), kernel_batches(problem).total()}) > max_gpu_extent ||
      pieces > 0x1p27 || elements > 0x1p56)
    raise<ArgumentError>("a product of ", problem.m(), " x ", problem.n(), " x ", problem.k(), " in batches ",
                         problem.batch, " is too large for one GPU call, which takes extents up to ", max_gpu_extent,
                         " and 2^27 tiles of 64 x 64; split it");
}

// A matrix with the extents of the sums, which in a gated product are not the result's.
inline MatrixBatch sums_like(const GemmProblem& problem) {
  MatrixBatch sums = problem.d;
  sums.columns = problem.b.columns;
  return sums;
}

// For a completed spec.
inline GemmPlan plan_steps(const GemmProblem& problem, const GemmForms& forms, const KernelSpec& wanted,
                           int multiprocessors) {
  const Config& config = wanted.config;
  // Only the product's own kernel can tell which group a row belongs to.
  const bool only_epilogue = problem.k() == 0 && wanted.variant.ragged != Ragged::m;
  GemmPlan plan{.kernel = kernel_for(wanted),
                .slices = only_epilogue ? 0 : std::max(slice_count(problem.k(), wanted), 1),
                .swizzle = config.swizzle,
                .finishes = only_epilogue || wanted.leaves_sums()};
  if (problem.k() == 0) return plan;
  if (wanted.depth_for(problem.k()) > max_gpu_extent)
    raise<ArgumentError>("K is ", problem.k(), ", but with math tf32x3 it must not pass ", max_gpu_extent / 3,
                         "; split the product");
  const BatchCounts batches = kernel_batches(problem);
  const auto copy_bytes = [&](const MatrixBatch& matrix, Layout layout) {
    return round_up<i64>((wanted.splits_floats() ? 3 : 1) * distinct_batches(matrix, batches).total() *
                             packed_bytes(padded_copy(matrix, layout, plan.kernel), layout, matrix.dtype),
                         256);
  };
  const Repacking repacks = repacking_for(plan.kernel, forms);
  if (repacks.a) plan.a_bytes = copy_bytes(problem.a, plan.kernel.a);
  if (repacks.b) plan.b_bytes = copy_bytes(problem.b, plan.kernel.b);
  const bool ragged_m = wanted.variant.ragged == Ragged::m;
  const i64 results = result_batches(problem).total();
  const double tiles =
      tile_count(results, problem.m() + (ragged_m ? batches.total() * config.tile.m * config.cluster.m : 0),
                 problem.b.columns, config.tile);
  plan.reserve_for_tiles(tiles);
  plan.share_out(batches.total(), problem.m(), problem.b.columns, problem.k(), multiprocessors);
  const DType sum = wanted.inputs.sum();
  if (plan.finishes) plan.sum_bytes = plan.slices * results * packed_bytes(sums_like(problem), wanted.d, sum);
  return plan;
}

}  // namespace estoc::detail
