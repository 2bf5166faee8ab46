#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/operand/work.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

// The blocks of a cluster that need the same tile of an operand.
struct Sharing {
  u32 index;   // of this block among them
  u16 blocks;  // a bit for each one's rank
};

// An operand that one thread loads by TMA. Each of the `sharers` fetches a part and multicasts it. Unless
// tiles are `on_grid`, starting on multiples of their extent, they are loaded whole even past the edge.
template <class Tile_, int sharers, bool on_grid> class TmaMatrix {
 public:
  using Tile = Tile_;

  ESTOC_DEVICE TmaMatrix(const OperandArgument& matrix, Sharing sharing) : matrix_(matrix), sharing_(sharing) {}

  ESTOC_DEVICE static void prefetch(const OperandArgument& matrix) {
    arch::prefetch_tensor_map(matrix.map);
    if (k_major && on_grid && matrix.rows % box.rows != 0) arch::prefetch_tensor_map(matrix.edge_map);
  }

  ESTOC_DEVICE void seek(const Work& work, int first_row) {
    rows_ = on_grid ? clamped(matrix_.rows - first_row, 0, +Tile::extent) : Tile::extent;
    move_to(matrix_.map_batch(work.problem), first_row, work.k);
  }

  // To a tile with as many rows as the one that `seek` found.
  ESTOC_DEVICE void move_to(MatrixArgument::MapBatch batch, int row, int k) {
    batch_ = batch;
    row_ = row;
    k_ = k;
  }

  ESTOC_DEVICE void advance() { k_ += Tile::depth; }

  // That land in this block for each step, from all the sharers.
  [[nodiscard]] ESTOC_DEVICE u32 bytes() const { return 128 * (k_major ? rows_ : round_up(rows_, +box.rows)); }

  ESTOC_DEVICE void load(Tile tile, arch::SharedAddress barrier) const {
    if constexpr (k_major) {
      const int row = sharing_.index * box.rows;
      if (row + box.rows <= rows_)
        issue(tile.base + Tile::offset(row, 0), matrix_.map, k_, row_ + row, barrier);
      else if (row < rows_)
        issue(tile.base + Tile::offset(row, 0), matrix_.edge_map, k_, row_ + row, barrier);
    } else {
      const int k = sharing_.index * box.depth;
      ESTOC_UNROLL
      for (int row = 0; row < Tile::extent; row += box.rows)
        if (row < rows_) issue(tile.base + Tile::offset(row, k), matrix_.map, row_ + row, k_ + k, barrier);
    }
  }

 private:
  static constexpr bool k_major = Tile::major == arch::Major::k;
  static constexpr LoadBox box = load_box(Tile::extent, Tile::depth, Tile::major, sharers);

  ESTOC_DEVICE void issue(arch::SharedAddress to, const arch::TensorMap& map, int x, int y,
                          arch::SharedAddress barrier) const {
    const int at[] = {x, y, batch_.inner, batch_.outer};
    if constexpr (sharers == 1)
      arch::tma_load(to, map, at, barrier, matrix_.hint);
    else
      arch::tma_load_multicast(to, map, at, barrier, sharing_.blocks);
  }

  const OperandArgument& matrix_;
  Sharing sharing_;
  MatrixArgument::MapBatch batch_{};
  int row_ = 0, rows_ = 0, k_ = 0;  // the tile's first row, and how many of its rows exist
};

}  // namespace estoc::detail
