#pragma once

#include <estoc/operand/matrix_argument.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

// The blocks of a cluster that need the same tile of an operand.
struct Sharing {
  u32 index;   // of this block among them
  u16 blocks;  // a bit for each one's rank
};

// An operand that one thread loads by TMA. Each of the `sharers` fetches a part and multicasts it.
template <class Tile_, int sharers> class TmaMatrix {
 public:
  using Tile = Tile_;

  ESTOC_DEVICE TmaMatrix(const MatrixArgument& matrix, Sharing sharing) : matrix_(matrix), sharing_(sharing) {}

  ESTOC_DEVICE static void prefetch(const MatrixArgument& matrix) { arch::prefetch_tensor_map(matrix.map); }

  ESTOC_DEVICE void seek(int problem, int first_row, int step) {
    batch_ = matrix_.map_batch(problem);
    row_ = first_row;
    k_ = step * Tile::depth;
  }

  ESTOC_DEVICE void advance() { k_ += Tile::depth; }

  ESTOC_DEVICE void load(Tile tile, arch::SharedAddress barrier) const {
    constexpr LoadBox box = load_box(Tile::extent, Tile::depth, Tile::major, sharers);
    if constexpr (Tile::major == arch::Major::k) {
      const int row = sharing_.index * box.rows;
      issue(tile.base + Tile::offset(row, 0), k_, row_ + row, barrier);
    } else {
      const int k = sharing_.index * box.depth;
      ESTOC_UNROLL
      for (int row = 0; row < Tile::extent; row += box.rows)
        issue(tile.base + Tile::offset(row, k), row_ + row, k_ + k, barrier);
    }
  }

 private:
  ESTOC_DEVICE void issue(arch::SharedAddress to, int x, int y, arch::SharedAddress barrier) const {
    const int at[] = {x, y, batch_.inner, batch_.outer};
    if constexpr (sharers == 1)
      arch::tma_load(to, matrix_.map, at, barrier);
    else
      arch::tma_load_multicast(to, matrix_.map, at, barrier, sharing_.blocks);
  }

  const MatrixArgument& matrix_;
  Sharing sharing_;
  MatrixArgument::MapBatch batch_{};
  int row_ = 0, k_ = 0;
};

}  // namespace estoc::detail
