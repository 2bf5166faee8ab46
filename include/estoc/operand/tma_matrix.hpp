// Hopper's loader for a plain matrix: TMA, with multicast within a cluster.
#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/operand/work_tile.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

// The blocks of a cluster that need the same tile of an operand.
struct Multicast {
  u32 index;   // of this block among them
  u16 blocks;  // a bit for each one's rank
  u32 count_log2;
};

// The `count` blocks that need the same stages split the L2 prefetches. Each uses its first `threads` threads.
struct PrefetchShare {
  int index, count, threads;
};

// One thread loads the operand. Each block that shares a tile loads a part and multicasts it. If tiles are
// `tile_aligned`, starting on multiples of their extent, rows past the edge are skipped; otherwise TMA zero-fills them.
// A load may fill only the first `loaded_k` of the tile's K.
template <class Tile_, bool tile_aligned, int loaded_k = Tile_::depth> class TmaMatrix {
 public:
  using Tile = Tile_;

  ESTOC_DEVICE TmaMatrix(const OperandArgument& matrix, Multicast multicast) : matrix_(matrix), multicast_(multicast) {}

  ESTOC_DEVICE static void prefetch_descriptor(const OperandArgument& matrix) {
    arch::prefetch_tensor_map(matrix.map);
    if (k_major && tile_aligned && matrix.rows % Tile::extent != 0) arch::prefetch_tensor_map(matrix.edge_map);
  }

  // Prefetches this block's share of the first stages into L2, one 128-byte cache line for each thread. Unlike TMA,
  // this need not wait for the tensor map. L2 is coherent, so the previous kernel's later writes are still seen.
  ESTOC_DEVICE static void prefetch_l2(const OperandArgument& matrix, const WorkTile& work, int first_row,
                                       PrefetchShare share) {
    const int steps = matrix.hint == arch::L2Hint::evict_first ? 6 : 4;
    const int end = lesser(work.k_end - work.k, steps * box_length);
    ESTOC_NO_UNROLL
    for (int line = threadIdx.x; line < Tile::extent; line += share.threads) {
      const int row = first_row + (k_major ? line : line - line % box_length);
      if (row >= matrix.rows) return;
      const auto* const first = matrix.view.address<typename Tile::Element>({work.batch, row, work.k});
      ESTOC_NO_UNROLL
      for (int step = share.index; step < steps; step += share.count)
        if (const int k = step * box_length + (k_major ? 0 : line % box_length); k < end)
          arch::prefetch_l2(first + k * (k_major ? 1 : matrix.view.column_stride));
    }
  }

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) {
    rows_ = tile_aligned ? clamped(matrix_.rows - first_row, 0, +Tile::extent) : Tile::extent;
    move_to(matrix_.map_batch(work.batch), first_row, work.k);
  }

  // Moves to another tile with as many rows as the one that `seek` found.
  ESTOC_DEVICE void move_to(MatrixArgument::MapBatch batch, int row, int k) {
    batch_ = batch;
    row_ = row;
    k_ = k;
  }

  ESTOC_DEVICE void advance() { k_ += Tile::depth; }

  // The bytes that land in this block in each step, from all the blocks that multicast to it.
  [[nodiscard]] ESTOC_DEVICE u32 bytes() const {
    return (k_major ? Tile::line_bytes : 128) * loaded_k / Tile::depth *
           (k_major ? rows_ : round_up(rows_, +Tile::depth));
  }

  ESTOC_DEVICE void load(Tile tile, arch::SharedAddress barrier) const {
    const auto load_at = [&](u32 offset, const arch::TensorMap& map, const int(&at)[4]) {
      if (multicast_.count_log2 == 0)
        arch::tma_load(tile.base + offset, map, at, barrier, matrix_.hint);
      else
        arch::tma_load_multicast(tile.base + offset, map, at, barrier, multicast_.blocks);
    };
    const LoadBox box = load_box(Tile::extent, Tile::depth, Tile::major, multicast_.count_log2);
    if constexpr (k_major) {
      const int row = multicast_.index * box.rows;
      ESTOC_UNROLL
      for (int k = 0; k < Tile::depth; k += box_length)
        if (row < rows_)
          load_at(Tile::offset(row, k), row + box.rows <= rows_ ? matrix_.map : matrix_.edge_map,
                  {k_ + k, row_ + row, batch_.inner, batch_.outer});
    } else {
      const int k = multicast_.index * box.k;
      ESTOC_UNROLL
      for (int row = 0; row < Tile::extent; row += Tile::depth)
        if (row < rows_) load_at(Tile::offset(row, k), matrix_.map, {row_ + row, k_ + k, batch_.inner, batch_.outer});
    }
  }

 private:
  static constexpr bool k_major = Tile::major == arch::Major::k;
  static constexpr int box_length = 8 * Tile::box_bytes / bits_of<typename Tile::Element>;

  const OperandArgument& matrix_;
  Multicast multicast_;
  MatrixArgument::MapBatch batch_{};
  int row_ = 0, rows_ = 0, k_ = 0;  // the tile's first row, and how many of its rows exist
};

}  // namespace estoc::detail
