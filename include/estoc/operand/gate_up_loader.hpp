// The B of SwiGLU, whose left half is the gate and whose right half the up projection. A tile holds some columns of the
// gate, and then the same columns of the up projection.
#pragma once

#include <estoc/operand/work_tile.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

template <class Half, class Tile_> class GateUpLoader {
 public:
  using Tile = Tile_;

  template <class Matrix, class... Rest>
  ESTOC_DEVICE explicit GateUpLoader(const Matrix& matrix, Rest... rest)
      : gate_(matrix, rest...), up_(matrix, rest...), half_(matrix.rows / 2) {}

  template <class Matrix> ESTOC_DEVICE static void prefetch_descriptor(const Matrix& matrix) {
    Half::prefetch_descriptor(matrix);
  }
  ESTOC_DEVICE static void prefetch_l2(const auto& matrix, const WorkTile& work, int first_row, auto share) {
    Half::prefetch_l2(matrix, work, first_row, share);
    Half::prefetch_l2(matrix, work, matrix.rows / 2 + first_row, share);
  }

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) {
    gate_.seek(work, first_row);
    up_.seek(work, half_ + first_row);
  }
  ESTOC_DEVICE void advance() {
    gate_.advance();
    up_.advance();
  }
  [[nodiscard]] ESTOC_DEVICE u32 bytes() const { return gate_.bytes() + up_.bytes(); }

  template <class... Rest> ESTOC_DEVICE void load(Tile tile, Rest... rest) const {
    gate_.load({tile.base}, rest...);
    up_.load({tile.base + Half::Tile::bytes}, rest...);
  }

 private:
  Half gate_, up_;
  int half_;
};

// The two half tiles, as warps or warpgroups of `width` columns read them: each gets gate columns, and then the same up
// columns.
template <class HalfTile, int width> struct GateUpTile {
  using Element = typename HalfTile::Element;
  static constexpr arch::Major major = HalfTile::major;
  static constexpr int piece_bytes = HalfTile::piece_bytes, bytes = 2 * HalfTile::bytes, depth = HalfTile::depth;

  arch::SharedAddress base;

  [[nodiscard]] ESTOC_DEVICE HalfTile half(u32 mn) const { return {base + mn / (width / 2) % 2 * HalfTile::bytes}; }
  ESTOC_DEVICE static u32 row_in_half(u32 mn) { return mn / width * (width / 2) + mn % (width / 2); }
  ESTOC_DEVICE arch::SharedAddress address(u32 mn, u32 k) const { return half(mn).address(row_in_half(mn), k); }
};

template <class HalfTile, int width>
ESTOC_DEVICE void clear_outside(GateUpTile<HalfTile, width> tile, int first, int end, u32 thread, u32 threads) {
  clear_outside(tile.half(0), first, end, thread, threads);
  clear_outside(tile.half(width / 2), first, end, thread, threads);
}

}  // namespace estoc::detail
