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

#include <estoc/op/gemm_arguments.hpp>
#include <estoc/op/grids.hpp>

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

template <class Launcher> class GemmLaunch {
 public:
  GemmLaunch(Launcher& launcher, const GemmPlan& plan, const GemmProblem& problem, char* workspace)
      : launcher_(launcher), plan_(plan), problem_(problem), workspace_(workspace), batches_(kernel_batches(problem)) {}

  void run() {
    const BatchCounts all_slices{batches_.outer * plan_.slices, batches_.inner};
    const MatrixBatch sums = !plan_.finishes ? problem_.d
                                             : packed_at(sum_memory(), sums_like(problem_), plan_.kernel.d,
                                                         plan_.kernel.inputs.sum(), all_slices);
    if (plan_.slices > 0) {
      MatrixBatch a = problem_.a, b = transposed(problem_.b);
      if (plan_.a_bytes != 0) a = repacked(a, plan_.kernel.a, workspace_, 0);
      if (plan_.b_bytes != 0) b = repacked(b, transposed(plan_.kernel.b), workspace_ + plan_.a_bytes, 1);
      Operand first{a, problem_.block_scale_a}, second{b, {}};
      if (problem_.block_scale_b) second.scales = transposed(*problem_.block_scale_b);
      if (swaps_operands(plan_.kernel))
        multiply(second, first, transposed(sums), all_slices);
      else
        multiply(first, second, sums, all_slices);
    }
    if (plan_.finishes) finish(sums);
  }

 private:
  // K runs along the columns of both.
  struct Operand {
    const MatrixBatch& matrix;
    std::optional<MatrixBatch> scales;
  };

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
    // To turn a matrix, a warp takes a few pieces of each of many lines, whose elements are neighbours in the source.
    const bool turns = lines.rows > 1 && std::abs(lines.row_stride) < std::abs(lines.column_stride);
    const LineGrid grid = line_grid(copies.total(), lines.rows, ceil_div(lines.columns * bytes, 16LL),
                                    turns ? std::max(bytes, 2) : bandwidth_threads);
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

  // One tile of the result needs `extent` of its rows, and `readers` tiles need the same ones.
  OperandArgument operand_argument(const Operand& operand, int extent, arch::Major major, int sharers, i64 readers) {
    const MatrixBatch& matrix = operand.matrix;
    OperandArgument argument{without_map(matrix), {}, {}, arch::L2Hint::normal};
    if (operand.scales) argument.scales = view_of(*operand.scales, batches_.inner);
    if (!plan_.kernel.uses_wgmma()) return argument;
    // What is read once, and would fill much of L2, should not push out what others will read again.
    constexpr double large_bytes = 8 << 20;
    const BatchCounts copies = distinct_batches(matrix, batches_);
    if (readers == 1 && copies.total() == batches_.total() &&
        double(copies.total()) * double(matrix.rows) * double(matrix.columns) * size_of(matrix.dtype) >= large_bytes)
      argument.hint = arch::L2Hint::evict_first;
    const LoadBox box = load_box(extent, plan_.kernel.config.tile.k, major, sharers);
    if (major == arch::Major::mn) {
      argument.map = map_of(transposed(matrix), batches_, box.rows, box.depth);
      return argument;
    }
    const bool to_tf32 = plan_.kernel.inputs.math == Math::tf32;
    argument.map = map_of(matrix, batches_, box.depth, box.rows, to_tf32);
    if (const int left_over = int(matrix.rows % box.rows))
      argument.edge_map = map_of(matrix, batches_, box.depth, left_over, to_tf32);
    return argument;
  }

  TileOrder tile_order(const Geometry& g, const MatrixBatch& d) {
    const u32 rows = ceil_div<i64>(d.rows, i64(g.rows) * g.cluster.m);
    const u32 columns = ceil_div<i64>(d.columns, i64(g.result_columns()) * g.cluster.n);
    const int steps = int(ceil_div<i64>(plan_.kernel.depth_for(problem_.k()), g.depth));
    const u32 batches = batches_.total(), tiles_in_band = plan_.swizzle != 0 ? plan_.swizzle : 16;
    if (g.ragged_rows || g.ragged_columns) {  // each group may add a partial tile to the most that there can be
      const u32 down = (g.ragged_rows ? rows : columns) + batches - 1;
      return {down, g.ragged_rows ? columns : rows, std::min(tiles_in_band, down), 1, steps, 1};
    }
    // Neighbouring blocks should share the larger operand. In a tall, narrow result that means row by row.
    const bool by_rows = plan_.swizzle == 0 && (g.schedule == Schedule::gemv ||
                                                (d.rows > d.columns && columns * g.cluster.n <= tiles_in_band));
    const u32 band = by_rows ? 1 : std::clamp(tiles_in_band / g.cluster.m, 1U, rows);
    return {rows, columns, band, batches, steps, plan_.slices};
  }

  void multiply(const Operand& a, const Operand& b, const MatrixBatch& d, BatchCounts d_batches) {
    const Geometry g = geometry_of(plan_.kernel);
    const i64 groups = batches_.total();
    // Tiles along a side, or along a group of twice the average size.
    const auto tiles = [&](i64 extent, i64 side, bool ragged) {
      return ragged ? ceil_div(2 * extent, side * groups) : ceil_div(extent, side);
    };
    const i64 down = tiles(d.rows, g.rows, g.ragged_rows),
              across = tiles(d.columns, g.result_columns(), g.ragged_columns);
    GemmArguments arguments{operand_argument(a, g.rows, g.a_major, g.cluster.n, across),
                            operand_argument(b, g.result_columns(), g.b_major, g.cluster.m, down), without_map(d),
                            tile_order(g, d)};
    arguments.groups = {problem_.groups.offsets, problem_.groups.stride, int(groups)};
    if (g.strip.by_tma)
      arguments.d.map = map_of(as_lines(d, g.strip.layout), plan_.finishes ? d_batches : batches_,
                               g.strip.line_length(), g.strip.lines());
    if (g.serial) arguments.serial = cleared_serial_workspace();
    LaunchShape shape = launch_shape(g, arguments.order, launcher_.multiprocessors());
    if (g.schedule == Schedule::gemv) {
      const int sharers = gemv_sharers(g, shape.grid.x, arguments.order.steps_per_slice, launcher_.multiprocessors());
      arguments.sharers_log2 = std::countr_zero(u32(sharers));
      shape.grid.x = ceil_div<u32>(shape.grid.x, g.threads / sharers);
    }
    launcher_.multiply(shape, arguments);
  }

  void finish(const MatrixBatch& sums) {
    const Layout layout = plan_.kernel.d;
    const MatrixBatch lines = as_lines(problem_.d, layout);
    const FinishArguments arguments{.grid = line_grid(batches_.total(), lines.rows, lines.columns),
                                    .partial = view_of(sums, batches_.inner),
                                    .d = view_of(problem_.d, batches_.inner),
                                    .slice_stride = batches_.outer * sums.batch_strides[0],
                                    .slices = plan_.slices,
                                    .second_offset = int(sums.columns - problem_.d.columns),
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
