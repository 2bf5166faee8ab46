// Host only: the kernels that a problem needs under one config, in order, with their grids and their workspace.
// Running, compiling, pricing and explaining all read this one value. `plan_launches` makes it.
#pragma once

#include <bit>
#include <span>

#include <estoc/kernel/common_rules.hpp>
#include <estoc/launch/partials_layout.hpp>

namespace estoc::detail {

enum class KernelKind {
  clear_rest,
  repack,
  gather,
  unfold,
  merge_filter,
  clear,
  main,
  splitk_reduce,
  quantize_rows,
  reduce_partials
};

struct Launch {
  KernelKind kind;
  LaunchShape shape;
  RowGrid grid{};   // of a utility kernel
  int operand = 0;  // that it copies: 0 for A, 1 for B and 2 for A's scales. Or the sink, or the pass, that it serves
};

// The order in memory of the dimensions of a convolution's array, which has (N, H, W, C). A filter's N is its filters.
enum class ImageOrder { nhwc, hwcn, chwn, cnhw };

// An operand's copy in the workspace: dense matrices, one after another.
struct OperandCopy {
  KernelKind kind;  // that writes it
  RowGrid grid;
  Layout layout;
  i64 pitch;
  BatchCounts matrices;
  WorkspaceRange range;
  RepackSpec repack{};
  GatherSpec gather{};
  // In a convolution.
  ImageOrder order = ImageOrder::nhwc;
  bool joins_pixels = false;  // one stride walks the pixels of each image of the source
};

// What the main kernel leaves in the workspace, and how splitk_reduce walks it.
struct PartialSums {
  int slices;
  Layout layout;
  i64 rows, pitch;  // of one slice, as one row-major matrix
  RowGrid grid;
  Layout grid_layout;  // neighbouring threads write along d's rows, or its columns
  WorkspaceRange range{};
};

struct LaunchPlan {
  static constexpr int max_launches = 9 + 2 * max_results;

  TiledGemm tiled;
  KernelSpec kernel;  // the main one
  BlockResources block;
  int multiprocessors;

  int slices;  // of K; with 0, the main kernel does not run
  WorkDistribution work{};
  bool loads_by_tma;
  std::optional<StoreBox> store_box, mirror_box;
  Varies best_source_access;            // for the kernel that applies the epilogue
  bool epilogue_sees_matrices = false;  // in place of a convolution's images; see `as_result_matrices`
  arch::L2Hint operand_hints[2] = {arch::L2Hint::normal, arch::L2Hint::normal}, result_hint = arch::L2Hint::normal;

  // The workspace holds these, in this order.
  std::optional<OperandCopy> copies[3]{};
  std::optional<PartialSums> partial_sums{};
  std::vector<PartialsLayout> partials{};          // for each sink
  WorkspaceRange fixup_tiles{}, fixup_counters{};  // the SplitWorkspace of serial split-K or stream-K
  i64 workspace_bytes = 0;

  std::vector<Launch> launches{};

  void reserve(WorkspaceRange& range) { range.offset = std::exchange(workspace_bytes, workspace_bytes + range.bytes); }

  [[nodiscard]] i64 copy_bytes(int operand) const { return copies[operand] ? copies[operand]->range.bytes : 0; }
  // The kernel's operand that holds the caller's A (0) or B (1).
  [[nodiscard]] const OperandSpec& operand_spec(int operand) const {
    return (operand == 0) != kernel.swapped ? kernel.a : kernel.b;
  }
};

// A block is at most `widest` vectors wide, and takes as many rows as fill it.
inline RowGrid row_grid(i64 matrices, i64 rows, i64 vectors, int widest = utility_threads) {
  const int width_log2 = std::bit_width(u32(std::min<i64>(vectors, widest) - 1));
  const i64 across = ceil_div(vectors, 1LL << width_log2), all_rows = matrices * rows;
  const i64 down = ceil_div<i64>(all_rows, utility_threads >> width_log2);
  if (all_rows > max_gpu_extent || across * down > max_gpu_extent)
    raise<ArgumentError>("an operand is too large for one GPU call; split it");
  return {.blocks = u32(across * down),
          .all_rows = u32(all_rows),
          .vectors = int(vectors),
          .width_log2 = width_log2,
          .rows = Divisor(u32(rows)),
          .column_blocks = Divisor(u32(across))};
}

inline LaunchShape utility_shape(u32 blocks, int multiprocessors) {
  const u32 max_blocks = 64 * multiprocessors;  // each then loops
  return {.grid = {std::min(blocks, max_blocks)}, .block = {utility_threads}, .dependent = true};
}

// The repack of `matrices` of `rows` by `columns`. tf32x3 writes three parts of each row.
inline OperandCopy repacked_copy(RepackSpec spec, BatchCounts matrices, i64 rows, i64 columns, Layout layout,
                                 std::optional<Layout> source_order) {
  if (layout == Layout::column_major) std::swap(rows, columns);
  const int bytes = spec.element_bytes, parts = spec.splits_tf32x3 ? 3 : 1;
  const i64 vectors = ceil_div(columns * bytes, 16LL);
  // To transpose, a warp takes a few vectors of each of many rows, whose elements are neighbours in the source.
  const bool transposes = source_order == transposed(layout);
  // It should read whole cache lines, since the few that L1 has beside a main kernel's stages bound the bytes in
  // flight.
  const int widest = !transposes      ? utility_threads
                     : spec.rows == 1 ? std::max(bytes, 2)
                                      : std::clamp(bytes * spec.rows / 2, 2, 4);
  return {.kind = KernelKind::repack,
          .grid = row_grid(matrices.total(), rows / spec.rows, vectors, widest),
          .layout = layout,
          .pitch = parts * vectors * 16 / bytes,
          .matrices = matrices,
          .range = {.bytes = round_up(matrices.total() * rows * parts * vectors * 16, 256LL)},
          .repack = spec};
}

}  // namespace estoc::detail
