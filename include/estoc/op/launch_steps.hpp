// Host only: the launches and arguments that products and convolutions share. The library's devices and the
// header-only templates differ only in their Launcher, which has:
//
//   arch::TensorMap encode(const arch::TensorMapSpec&);
//   int multiprocessors();
//   void launch(const LaunchShape&, const Arguments&);   for each kind of arguments that it is given
#pragma once

#include <estoc/op/grids.hpp>
#include <estoc/operand/matrix_argument.hpp>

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

inline TileOrder tile_order(const Geometry& g, const GemmPlan& plan, i64 m, i64 n, i64 k, u32 batches,
                            u32 stride_phases = 1) {
  const u32 rows = ceil_div<i64>(m, i64(g.rows) * g.cluster.m);
  const u32 columns = ceil_div<i64>(n, i64(g.result_columns()) * g.cluster.n);
  const int steps = int(ceil_div<i64>(k, g.depth));
  const u32 tiles_in_band = plan.swizzle != 0 ? plan.swizzle : usual_band;
  if (g.ragged_rows || g.ragged_columns) {  // each group may add a partial tile to the most that there can be
    const u32 down = (g.ragged_rows ? rows : columns) + batches - 1;
    TileOrder order(down, (g.ragged_rows ? columns : rows) * plan.slices, std::min(tiles_in_band, down), 1, steps, 1);
    order.slices = Divisor(plan.slices);
    order.steps_per_slice = ceil_div(steps, plan.slices);
    return order;
  }
  const bool by_rows = plan.swizzle == 0 && (g.schedule == Schedule::gemv || stride_phases > 1 ||
                                             is_walked_by_rows(m, n, batches, i64(columns) * g.cluster.n));
  const u32 band = by_rows ? 1 : std::clamp(tiles_in_band / g.cluster.m, 1U, rows);
  TileOrder order(rows, columns * stride_phases, band, batches, steps, plan.slices);
  order.cluster = {g.cluster.m, g.cluster.n};
  return order;
}

inline MatrixArgument without_map(const MatrixBatch& matrix, BatchCounts batches) {
  return {.map = {}, .view = view_of(matrix, batches.inner), .rows = int(matrix.rows), .columns = int(matrix.columns)};
}

template <class Launcher> struct LaunchSteps {
  Launcher& launcher;
  const GemmPlan& plan;
  char* workspace;

  [[nodiscard]] char* b_memory() const { return workspace + plan.a_bytes; }
  [[nodiscard]] char* sum_memory() const { return b_memory() + plan.b_bytes; }

  template <class Arguments> void stream(const Arguments& arguments) const {
    launcher.launch({.grid = {std::min<u32>(arguments.grid.blocks, 64 * launcher.multiprocessors())},
                     .block = {bandwidth_threads},
                     .dependent = true},
                    arguments);
  }

  // K runs along the columns. `operand` is 0 for A and 1 for B.
  MatrixBatch repacked(const MatrixBatch& matrix, Layout layout, BatchCounts copies, int operand) const {
    char* const memory = operand == 0 ? workspace : b_memory();
    MatrixBatch padded = padded_copy(matrix, layout, plan.kernel);
    const MatrixBatch lines = as_lines(matrix, layout);
    const int bytes = size_of(matrix.dtype);
    // To turn a matrix, a warp takes a few pieces of each of many lines, whose elements are neighbours in the source.
    const bool turns = lines.rows > 1 && std::abs(lines.row_stride) < std::abs(lines.column_stride);
    const LineGrid grid =
        line_grid(copies.total(), lines.rows, ceil_div(as_lines(padded, layout).columns * bytes, 16LL),
                  turns ? std::max(bytes, 2) : bandwidth_threads);
    stream(RepackArguments{grid, view_of(lines, copies.inner), int(lines.columns), memory, operand});
    padded.columns = plan.kernel.depth_for(padded.columns);
    MatrixBatch copy = packed_at(memory, padded, layout, matrix.dtype, copies);
    copy.rows = matrix.rows;
    copy.columns = plan.kernel.depth_for(matrix.columns);
    return copy;
  }

  [[nodiscard]] SplitWorkspace cleared_split_workspace() const {
    char* const sums = sum_memory() + plan.sum_bytes;
    u32* const counters = reinterpret_cast<u32*>(sums + plan.split_bytes);
    stream(ClearArguments{line_grid(1, 1, plan.counter_bytes / i64(sizeof(u32))), counters});
    return {counters, sums};
  }

  [[nodiscard]] arch::TensorMap map_of(const MatrixBatch& lines, BatchCounts batches, int box_length, int box_lines,
                                       bool to_tf32 = false) const {
    const BatchCounts copies = distinct_batches(lines, batches);
    const int bytes = size_of(lines.dtype);
    return launcher.encode(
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

  // K runs along the columns, and a tile takes `extent` of the rows.
  [[nodiscard]] OperandArgument operand(const MatrixBatch& matrix, BatchCounts batches, int extent, arch::Major major,
                                        int sharers = 1) const {
    OperandArgument argument{without_map(matrix, batches), {}, {}};
    if (!plan.kernel.uses_wgmma()) return argument;
    const LoadBox box = load_box(extent, plan.kernel.inputs.in_bytes(128), major, std::countr_zero(u32(sharers)));
    const bool to_tf32 = plan.kernel.inputs.math == Math::tf32;
    if (major == arch::Major::mn) {
      argument.map = map_of(transposed(matrix), batches, box.rows, box.depth, to_tf32);
      return argument;
    }
    argument.map = map_of(matrix, batches, box.depth, box.rows, to_tf32);
    const int left_over = int(matrix.rows % box.rows);
    argument.edge_map = left_over != 0 ? map_of(matrix, batches, box.depth, left_over, to_tf32) : argument.map;
    return argument;
  }

  // Each slice that leaves sums of its own has `batches` more of them.
  [[nodiscard]] MatrixArgument result(const Geometry& g, const MatrixBatch& d, BatchCounts batches) const {
    MatrixArgument argument = without_map(d, batches);
    // What L2 cannot hold anyway goes to memory faster if it goes at once.
    constexpr double cached_bytes = 48 << 20;
    if (double(batches.total()) * double(d.rows) * double(d.columns) * size_of(d.dtype) > cached_bytes)
      argument.hint = arch::L2Hint::evict_first;
    if (plan.finishes) batches.outer *= plan.slices_to_finish();
    if (g.subtile.uses_tma())
      argument.map = map_of(as_lines(d, g.subtile.layout), batches, g.subtile.line_length(), g.subtile.lines());
    return argument;
  }

  // Threads follow the lines of d in `layout`.
  void finish(const MatrixBatch& sums, int slices, i64 slice_stride, const MatrixBatch& d, BatchCounts batches,
              Layout layout, const GroupOffsets& row_groups = {}) const {
    const MatrixBatch lines = as_lines(d, layout);
    // Where the sums lie the other way, a block takes enough lines to read whole sectors of them.
    const int widest = layout == plan.kernel.d ? bandwidth_threads : 32;
    stream(SplitKReduceArguments{
        .grid = line_grid(row_groups.count != 0 ? 1 : batches.total(), lines.rows, lines.columns, widest),
        .partial = view_of(sums, batches.inner),
        .d = view_of(d, batches.inner),
        .slice_stride = slice_stride,
        .slices = slices,
        .second_offset = int(sums.columns - d.columns),
        .lines_are_columns = layout == Layout::column_major,
        .row_groups = row_groups,
        .transposed_columns = 0});
  }

  // For one slice of sums in rows that are padded to 16 bytes, and a d whose rows are neighbours.
  void finish_transposed(const MatrixBatch& sums, const MatrixBatch& d, BatchCounts batches) const {
    const i64 runs = ceil_div<i64>(d.columns * size_of(sums.dtype), transposed_run_bytes);
    SplitKReduceArguments arguments{};
    arguments.grid = line_grid(batches.total(), d.rows, runs, 1);
    arguments.partial = view_of(sums, batches.inner);
    arguments.d = view_of(d, batches.inner);
    arguments.transposed_columns = int(d.columns);
    stream(arguments);
  }
};

}  // namespace estoc::detail
