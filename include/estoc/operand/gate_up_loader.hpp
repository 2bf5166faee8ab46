// The B of a gated product: a tile holds some columns of the matrix's left half, then the same ones of its right half.
#pragma once

#include <estoc/operand/work_tile.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc::detail {

template <class Half, class Tile_> class GateUpLoader {
 public:
  using Tile = Tile_;

  template <class Matrix, class... Rest>
  ESTOC_DEVICE explicit GateUpLoader(const Matrix& matrix, Rest... rest)
      : left_(matrix, rest...), right_(matrix, rest...), half_(matrix.rows / 2) {}

  template <class Matrix> ESTOC_DEVICE static void prefetch_descriptor(const Matrix& matrix) {
    Half::prefetch_descriptor(matrix);
  }
  ESTOC_DEVICE static void prefetch_l2(const auto& matrix, const WorkTile& work, int first_row, auto turns) {
    Half::prefetch_l2(matrix, work, first_row, turns);
    Half::prefetch_l2(matrix, work, matrix.rows / 2 + first_row, turns);
  }

  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) {
    left_.seek(work, first_row);
    right_.seek(work, half_ + first_row);
  }
  ESTOC_DEVICE void advance() {
    left_.advance();
    right_.advance();
  }
  [[nodiscard]] ESTOC_DEVICE u32 bytes() const { return left_.bytes() + right_.bytes(); }

  template <class... Rest> ESTOC_DEVICE void load(Tile tile, Rest... rest) const {
    left_.load({tile.base}, rest...);
    right_.load({tile.base + Half::Tile::bytes}, rest...);
  }

 private:
  Half left_, right_;
  int half_;
};

// Two such half tiles, as warps of `width` columns read them: each gets left columns, then the same right ones.
template <class HalfTile, int width> struct GateUpTile {
  using Element = typename HalfTile::Element;
  static constexpr arch::Major major = HalfTile::major;
  static constexpr int piece_bytes = HalfTile::piece_bytes, bytes = 2 * HalfTile::bytes;

  arch::SharedAddress base;

  ESTOC_DEVICE arch::SharedAddress address(u32 mn, u32 k) const {
    constexpr u32 half = width / 2;
    return HalfTile{base + mn / half % 2 * HalfTile::bytes}.address(mn / width * half + mn % half, k);
  }
};

}  // namespace estoc::detail
