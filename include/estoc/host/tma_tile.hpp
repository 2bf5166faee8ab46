// Host only: tensor maps for the copies of tile/tma_tile.hpp.
#pragma once

#include <type_traits>

#include <estoc/arch/launch.hpp>
#include <estoc/tile/tma_tile.hpp>

namespace estoc {
namespace detail {

template <class Tile, class T, Layout layout> arch::TensorMap tensor_map_of(const Matrix<T, layout>& matrix) {
  using Element = typename Tile::Element;
  constexpr bool rounds = is_same<Element, tf32> && is_same<std::remove_const_t<T>, float>;
  static_assert(rounds || is_same<std::remove_const_t<T>, Element>, "the matrix and the tile have different types");
  static_assert(bits_of<Element> >= 8 && Tile::box_bytes >= 16 && Tile::lines % 8 == 0 && Tile::lines <= 256 &&
                    (Tile::period == 8 || Tile::box_bytes == 16),
                "TMA needs a tile of 8 to 256 lines in steps of 8, lines of a multiple of 16 bytes, whole bytes as "
                "elements, and a granule of 16");
  const bool by_rows = layout == Layout::row_major;
  const u64 pitch = matrix.pitch * sizeof(T);
  return make_tensor_map({.data = matrix.data,
                          .element_bytes = sizeof(T),
                          .rank = 3,
                          .extents = {u64(by_rows ? matrix.columns : matrix.rows),
                                      u64(by_rows ? matrix.rows : matrix.columns), u64(matrix.batches)},
                          .byte_strides = {pitch, matrix.batches == 1 ? pitch : matrix.batch_stride * sizeof(T)},
                          .box = {Tile::box_bytes / sizeof(T), Tile::lines, 1},
                          .swizzle = Tile::swizzle,
                          .round_to_tf32 = rounds});
}

}  // namespace detail

// `matrix` is in the device's memory. A matrix of floats may fill a tile of tf32, and is then rounded.
template <class Tile, class T, Layout layout> TmaSource<Tile, layout> tma_source(const Matrix<T, layout>& matrix) {
  return {detail::tensor_map_of<Tile>(matrix)};
}

template <class Tile, Layout layout>
TmaDestination<Tile, layout> tma_destination(const Matrix<typename Tile::Element, layout>& matrix) {
  const i64 line_bytes = (layout == Layout::row_major ? matrix.columns : matrix.rows) * sizeof(*matrix.data);
  if (line_bytes % 16 != 0)
    detail::raise<ArgumentError>("TMA stores 16 bytes at a time, and would overrun this matrix's ",
                                 layout == Layout::row_major ? "rows" : "columns", " of ", line_bytes,
                                 " bytes; pad them, or store the accumulators straight to the matrix");
  return {detail::tensor_map_of<Tile>(matrix)};
}

}  // namespace estoc
