// How stream-K shares out the tiles that would leave the last wave partly idle. Plain C++, for the host too.
//
// Those tiles by K make a rectangle. K is cut into as many cells as there are workers, and the rectangle into the
// squares of Euclid's algorithm. A square's workers take one of its tiles each, over its stretch of K. So all have the
// same work, and those of a square move through K in step, which lets L2 serve them together.
#pragma once

#include <estoc/core/divisor.hpp>

namespace estoc::detail {

// The workers of a square have the numbers of its cells.
struct StreamKSquare {
  int tiles, cells;        // of the rectangle
  int tile = 0, cell = 0;  // where this square starts
  int piece = 0;           // how many pieces, each one tile of a square, come before it

  [[nodiscard]] ESTOC_HOST_DEVICE int side() const { return lesser(tiles - tile, cells - cell); }
  [[nodiscard]] ESTOC_HOST_DEVICE bool exists() const { return tile < tiles; }
  [[nodiscard]] ESTOC_HOST_DEVICE bool has_tile(int index) const { return u32(index - tile) < u32(side()); }
  [[nodiscard]] ESTOC_HOST_DEVICE bool has_worker(int index) const { return u32(index - cell) < u32(side()); }
  ESTOC_HOST_DEVICE void advance() {
    const int length = side();
    const bool ends_k = cell + length == cells;
    piece += length;
    tile += ends_k ? length : 0;
    cell += ends_k ? 0 : length;
  }
};

struct StreamKPartition {
  static constexpr int most_parts = 16;         // of one tile
  static constexpr double hand_over_steps = 3;  // to write or read a tile's sums takes as long as this many steps

  u32 whole_units = 0;  // these come first, and are not shared
  int tiles = 0;        // the rest, padded so that the squares are few
  Divisor workers;
  int cell_steps = 0, spare_steps = 0;  // K's steps, divided by the workers
  int squares = 0;

  StreamKPartition() = default;
  // Every `a` tiles go to `b` workers, for the small numbers that finish soonest.
  ESTOC_HOST_DEVICE StreamKPartition(u32 units, int steps, int most_workers)
      : whole_units(units / most_workers * most_workers) {
    const int left = int(units - whole_units);
    StreamKPartition best = *this;
    for (int b = 1; left > 0 && b <= lesser(lesser(most_workers, steps), +most_parts); ++b) {
      const int groups = lesser(most_workers / b, left), a = ceil_div(left, groups);
      tiles = a * groups;
      workers.value = b * groups;
      squares = 0;
      for (StreamKSquare square = first_square(); square.exists(); square.advance()) ++squares;
      if (b == 1 || shared_steps(steps) < best.shared_steps(steps)) best = *this;
    }
    *this = best;
    workers = Divisor(greater(workers.value, 1U));
    cell_steps = steps / int(workers.value);
    spare_steps = steps % int(workers.value);
  }

  [[nodiscard]] ESTOC_HOST_DEVICE StreamKSquare first_square() const { return {tiles, int(workers.value)}; }
  [[nodiscard]] ESTOC_HOST_DEVICE int first_step(int cell) const {
    return cell * cell_steps + int(workers.divide(cell * spare_steps).quotient);
  }
  // A bound on the pieces whose sums change hands.
  [[nodiscard]] ESTOC_HOST_DEVICE int partial_tiles() const { return squares > 1 ? tiles + int(workers.value) : 0; }
  // How long the shared tiles take.
  [[nodiscard]] ESTOC_HOST_DEVICE double shared_steps(int steps) const {
    return tiles == 0 ? 0 : double(steps) * tiles / workers.value + hand_over_steps * (squares - 1);
  }
};

}  // namespace estoc::detail
