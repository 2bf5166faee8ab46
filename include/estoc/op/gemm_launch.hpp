// Host only: turns a plan into kernel arguments and launches. The library's devices and the header-only template
// share this path, and differ in their Launcher, which has:
//
//   arch::TensorMap encode(const arch::TensorMapSpec&);
//   int multiprocessors();
//   void repack(const LaunchShape&, const RepackArguments&);
//   void clear(const LaunchShape&, const ClearArguments&);
//   void multiply(const LaunchShape&, const GemmArguments&);
//   void finish(const LaunchShape&, const FinishArguments&);
#pragma once

#include <bit>

#include <estoc/kernel/bandwidth_arguments.hpp>
#include <estoc/op/gemm_arguments.hpp>
#include <estoc/op/gemm_plan.hpp>

namespace estoc::detail {

inline StridedView view_of(const MatrixBatch& matrix, i64 inner_batches) {
  return {matrix.data,
          matrix.row_stride,
          matrix.column_stride,
          from_end(matrix.batch_strides, 0, 0),
          from_end(matrix.batch_strides, 1, 0),
          Divisor(u32(inner_batches))};
}

// Matrices of the same shape, one after another at `memory`.
inline MatrixBatch packed_at(char* memory, MatrixBatch matrix, Layout layout, DType type, BatchCounts copies) {
  const i64 pitch = packed_pitch(matrix, layout, type), size = packed_bytes(matrix, layout, type) / size_of(type);
  matrix.data = memory;
  matrix.dtype = type;
  matrix.row_stride = layout == Layout::row_major ? pitch : 1;
  matrix.column_stride = layout == Layout::row_major ? 1 : pitch;
  matrix.batch_strides = {copies.outer > 1 ? copies.inner * size : 0, copies.inner > 1 ? size : 0};
  return matrix;
}

inline LineGrid line_grid(i64 batches, i64 lines, i64 pieces, int widest = bandwidth_threads) {
  const int width_log2 = std::bit_width(u32(std::min<i64>(pieces, widest) - 1));
  const i64 across = ceil_div(pieces, 1LL << width_log2), down = ceil_div<i64>(lines, bandwidth_threads >> width_log2);
  if (across * down * batches > max_gpu_extent)
    raise<ArgumentError>("an operand is too large for one GPU call; split it");
  return {u32(across * down * batches), int(lines), int(pieces), width_log2, Divisor(u32(across)), Divisor(u32(down))};
}

// Hopper's kernel is persistent, with one block on each multiprocessor.
inline u32 resident_clusters(const Geometry& g, int multiprocessors) {
  // A cluster must fit one GPC of 16 or 18 multiprocessors, so those of more than two blocks strand some.
  const int usable = g.cluster_blocks() > 2 ? multiprocessors * 10 / 11 : multiprocessors;
  return std::max(usable / g.cluster_blocks(), 1);
}

// How many threads of the GEMV kernel share a sum. Along K, enough to read long runs together. Then more, while the GPU
// has room for them, a row of threads still reads 128 bytes at once, and their sums are quickly added.
inline int gemv_sharers(const Geometry& g, i64 sums, i64 steps, int multiprocessors) {
  const bool along_k = g.b_major == arch::Major::k;
  const int piece = g.alignment * g.inputs.bytes();
  const int least = along_k ? std::max(piece, 4) : 1, most = along_k ? 64 : g.threads / std::min(128 / piece, 32);
  const i64 room = 1024LL * multiprocessors;
  int sharers = 1;
  while (sharers < steps && sharers < most && (sharers < least || sums * sharers < room)) sharers *= 2;
  return sharers;
}

template <class Launcher> class GemmLaunch {
 public:
  GemmLaunch(Launcher& launcher, const GemmPlan& plan, const GemmProblem& problem, char* workspace)
      : launcher_(launcher), plan_(plan), problem_(problem), workspace_(workspace), batches_(kernel_batches(problem)) {}

  void run() {
    const BatchCounts all_slices{batches_.outer * plan_.slices, batches_.inner};
    const MatrixBatch sums =
        !plan_.finishes ? problem_.d
                        : packed_at(sum_memory(), problem_.d, plan_.kernel.d, plan_.kernel.inputs.sum(), all_slices);
    if (plan_.slices > 0) {
      MatrixBatch a = problem_.a, b = transposed(problem_.b);
      if (plan_.a_bytes != 0) a = repacked(a, plan_.kernel.a, workspace_, 0);
      if (plan_.b_bytes != 0) b = repacked(b, transposed(plan_.kernel.b), workspace_ + plan_.a_bytes, 1);
      if (swaps_operands(plan_.kernel))
        multiply(b, a, transposed(sums), all_slices);
      else
        multiply(a, b, sums, all_slices);
    }
    if (plan_.finishes) finish(sums);
  }

 private:
  LaunchShape bandwidth_shape(const LineGrid& grid) {
    return {.grid = {std::min<u32>(grid.blocks, 64 * launcher_.multiprocessors())},
            .block = {bandwidth_threads},
            .dependent = true};
  }

  [[nodiscard]] char* sum_memory() const { return workspace_ + plan_.a_bytes + plan_.b_bytes; }

  // K runs along the columns. `operand` is 0 for A and 1 for B.
  MatrixBatch repacked(MatrixBatch matrix, Layout layout, char* memory, int operand) {
    const MatrixBatch lines = as_lines(matrix, layout);
    const BatchCounts copies = distinct_batches(matrix, batches_);
    const int bytes = size_of(matrix.dtype);
    // To turn a matrix, a warp takes many lines, whose elements are neighbours in the source, and whole sectors of
    // each.
    const bool turns = lines.rows > 1 && std::abs(lines.row_stride) < std::abs(lines.column_stride);
    const LineGrid grid =
        line_grid(copies.total(), lines.rows, ceil_div(lines.columns * bytes, 16LL), turns ? 2 : bandwidth_threads);
    launcher_.repack(bandwidth_shape(grid), {grid, view_of(lines, copies.inner), int(lines.columns), memory, operand});
    matrix.columns = plan_.kernel.depth_for(matrix.columns);
    return packed_at(memory, matrix, layout, matrix.dtype, copies);
  }

  SerialWorkspace cleared_serial_workspace() {
    u32* const counters = reinterpret_cast<u32*>(sum_memory() + plan_.sum_bytes);
    const LineGrid grid = line_grid(1, 1, plan_.counter_bytes / i64(sizeof(u32)));
    launcher_.clear(bandwidth_shape(grid), {grid, counters});
    return {counters, sum_memory()};
  }

  MatrixArgument without_map(const MatrixBatch& matrix) {
    return {
        .map = {}, .view = view_of(matrix, batches_.inner), .rows = int(matrix.rows), .columns = int(matrix.columns)};
  }

  arch::TensorMap map_of(const MatrixBatch& lines, BatchCounts batches, int box_length, int box_lines,
                         bool to_tf32 = false) {
    const BatchCounts copies = distinct_batches(lines, batches);
    const int bytes = size_of(lines.dtype);
    return launcher_.encode(
        {.data = lines.data,
         .element_bytes = bytes,
         .rank = 4,
         .extents = {u64(lines.columns), u64(lines.rows), u64(copies.inner), u64(copies.outer)},
         .byte_strides = {u64(lines.row_stride * bytes), u64(from_end(lines.batch_strides, 0, 0) * bytes),
                          u64(from_end(lines.batch_strides, 1, 0) * bytes)},
         .box = {u32(box_length), u32(box_lines), 1, 1},
         .swizzle = arch::Swizzle(box_length * bytes),
         .round_to_tf32 = to_tf32});
  }

  void add_maps(OperandArgument& argument, const MatrixBatch& matrix, int extent, arch::Major major, int sharers) {
    const LoadBox box = load_box(extent, plan_.kernel.config.tile.k, major, sharers);
    if (major == arch::Major::mn) {
      argument.map = map_of(transposed(matrix), batches_, box.rows, box.depth);
      return;
    }
    const bool to_tf32 = plan_.kernel.inputs.math == Math::tf32;
    argument.map = map_of(matrix, batches_, box.depth, box.rows, to_tf32);
    if (const int left_over = int(matrix.rows % box.rows))
      argument.edge_map = map_of(matrix, batches_, box.depth, left_over, to_tf32);
  }

  TileOrder tile_order(const Geometry& g, const MatrixBatch& d) {
    const u32 rows = ceil_div<i64>(d.rows, i64(g.rows) * g.cluster.m),
              columns = ceil_div<i64>(d.columns, i64(g.columns) * g.cluster.n);
    // Neighbouring blocks should share the larger operand. In a tall, narrow result that means row by row.
    constexpr u32 tiles_in_band = 16;
    const bool by_rows = g.schedule == Schedule::gemv || (d.rows > d.columns && columns * g.cluster.n <= tiles_in_band);
    const u32 band = plan_.swizzle != 0 ? plan_.swizzle : by_rows ? 1 : tiles_in_band;
    return {rows,
            columns,
            std::clamp(band / g.cluster.m, 1U, rows),
            u32(batches_.total()),
            int(ceil_div<i64>(plan_.kernel.depth_for(problem_.k()), g.depth)),
            plan_.slices};
  }

  // Both operands have K along their columns.
  void multiply(const MatrixBatch& a, const MatrixBatch& b, const MatrixBatch& d, BatchCounts d_batches) {
    const Geometry g = geometry_of(plan_.kernel);
    GemmArguments arguments{{without_map(a), {}}, {without_map(b), {}}, without_map(d), tile_order(g, d)};
    u32 clusters = arguments.order.units;
    if (g.hopper) {
      add_maps(arguments.a, a, g.rows, g.a_major, g.cluster.n);
      add_maps(arguments.b, b, g.columns, g.b_major, g.cluster.m);
      if (g.strip.by_tma)
        arguments.d.map = map_of(as_lines(d, g.strip.layout), d_batches, g.strip.line_length(), g.strip.lines());
      clusters = std::min(clusters, resident_clusters(g, launcher_.multiprocessors()));
    } else if (g.schedule == Schedule::gemv) {
      int sharers = gemv_sharers(g, clusters, arguments.order.steps_per_slice, launcher_.multiprocessors());
      if (const char* e = getenv("SHARERS"); e && *e) sharers = atoi(e);  // TEMPORARY
      arguments.sharers_log2 = std::countr_zero(u32(sharers));
      clusters = ceil_div<u32>(clusters, g.threads / sharers);
    } else if (g.serial) {
      arguments.serial = cleared_serial_workspace();
    }
    launcher_.multiply({.grid = {clusters * g.cluster_blocks()},
                        .block = {u32(g.threads)},
                        .cluster = u32(g.cluster_blocks()),
                        .shared_bytes = u32(g.shared_bytes),
                        .dependent = true},
                       arguments);
  }

  void finish(const MatrixBatch& sums) {
    const Layout layout = plan_.kernel.d;
    const MatrixBatch lines = as_lines(problem_.d, layout);
    const FinishArguments arguments{.grid = line_grid(batches_.total(), lines.rows, lines.columns),
                                    .partial = view_of(sums, batches_.inner),
                                    .d = view_of(problem_.d, batches_.inner),
                                    .slice_stride = batches_.outer * sums.batch_strides[0],
                                    .slices = plan_.slices,
                                    .lines_are_columns = layout == Layout::column_major};
    launcher_.finish(bandwidth_shape(arguments.grid), arguments);
  }

  Launcher& launcher_;
  const GemmPlan& plan_;
  const GemmProblem& problem_;
  char* workspace_;
  BatchCounts batches_;
};

}  // namespace estoc::detail
