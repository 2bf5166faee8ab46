// TMA copies between a batch of matrices and a SharedTile. host/tma_tile.hpp makes these kernel parameters.
#pragma once

#include <estoc/core/view.hpp>
#include <estoc/tile/shared_tile.hpp>

namespace estoc {
namespace detail {

// Calls copy(address, coordinates) for each of the tile's boxes. Its lines are the matrix's rows or columns, whichever
// are contiguous.
template <Layout layout, class Tile, class Copy>
ESTOC_DEVICE void for_each_box(const Tile& tile, Coordinate corner, Copy copy) {
  constexpr bool by_rows = layout == Layout::row_major;
  ESTOC_UNROLL
  for (int byte = 0; byte < Tile::line_bytes; byte += Tile::box_bytes) {
    const int at[] = {(by_rows ? corner.column : corner.row) + byte / int(sizeof(typename Tile::Element)),
                      by_rows ? corner.row : corner.column, corner.batch};
    copy(tile.base + byte * Tile::lines, at);
  }
}

}  // namespace detail

template <class Tile, Layout layout = Layout::row_major> struct TmaSource {
  arch::TensorMap map;

  // For one thread. Tile::bytes land on the barrier, with zeros for the elements outside the matrix.
  ESTOC_DEVICE void load(const Tile& to, Coordinate corner, arch::SharedAddress barrier) const {
    detail::for_each_box<layout>(
        to, corner, [&](arch::SharedAddress box, const auto& at) { arch::tma_load(box, map, at, barrier); });
  }
};

template <class Tile, Layout layout = Layout::row_major> struct TmaDestination {
  arch::TensorMap map;

  // For one thread. Starts storing the elements that fall inside the matrix, and commits that as one group.
  ESTOC_DEVICE void store(const Tile& from, Coordinate corner) const {
    detail::for_each_box<layout>(from, corner,
                                 [&](arch::SharedAddress box, const auto& at) { arch::tma_store(map, at, box); });
    arch::tma_store_commit();
  }
};

}  // namespace estoc
