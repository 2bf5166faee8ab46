// How stream-K divides the tiles that would leave the last wave partly idle. Plain C++, for the host too.
//
// Those tiles by K form a rectangle. K is cut into as many cells as there are workers (clusters), and the rectangle is
// cut into squares, as in Euclid's algorithm. Each worker of a square takes one of its tiles, over its range of K: a
// partial tile. So all workers have the same work, and those of a square move through K in step, which lets them share
// their operands in L2.
#pragma once

#include <estoc/core/divisor.hpp>

namespace estoc::detail {

// Worker i belongs to the squares that contain cell i.
struct StreamKSquare {
  int tiles, cells;        // of the rectangle
  int tile = 0, cell = 0;  // where this square starts
  int partial_tile = 0;    // the index of its first partial tile

  [[nodiscard]] ESTOC_HOST_DEVICE int side() const { return lesser(tiles - tile, cells - cell); }
  [[nodiscard]] ESTOC_HOST_DEVICE bool exists() const { return tile < tiles; }
  [[nodiscard]] ESTOC_HOST_DEVICE bool has_tile(int index) const { return u32(index - tile) < u32(side()); }
  [[nodiscard]] ESTOC_HOST_DEVICE bool has_worker(int index) const { return u32(index - cell) < u32(side()); }
  ESTOC_HOST_DEVICE void advance() {
    const int length = side();
    const bool ends_k = cell + length == cells;
    partial_tile += length;
    tile += ends_k ? length : 0;
    cell += ends_k ? 0 : length;
  }
};

struct StreamKPartition {
  static constexpr int max_parts = 16;      // of one tile
  static constexpr double fixup_steps = 3;  // the cost of writing or reading a tile's partial sums

  u32 data_parallel_units = 0;  // the full waves, which come first and are not split
  int tiles = 0;                // the rest, padded so that the squares are few
  Divisor workers;
  int cell_steps = 0, spare_steps = 0;  // K's steps, divided by the workers
  int squares = 0;

  StreamKPartition() = default;
  // Gives every `a` tiles to `b` workers, with the small `a` and `b` that finish soonest.
  ESTOC_HOST_DEVICE StreamKPartition(u32 units, int steps, int max_workers)
      : data_parallel_units(units / max_workers * max_workers) {
    const int left = int(units - data_parallel_units);
    StreamKPartition best = *this;
    for (int b = 1; left > 0 && b <= lesser(lesser(max_workers, steps), +max_parts); ++b) {
      const int groups = lesser(max_workers / b, left), a = ceil_div(left, groups);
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
  // A bound on the partial tiles that go through the workspace.
  [[nodiscard]] ESTOC_HOST_DEVICE int partial_tiles() const { return squares > 1 ? tiles + int(workers.value) : 0; }
  // How many steps the stream-K tiles take, with their fixup.
  [[nodiscard]] ESTOC_HOST_DEVICE double shared_steps(int steps) const {
    return tiles == 0 ? 0 : double(steps) * tiles / workers.value + fixup_steps * (squares - 1);
  }
};

}  // namespace estoc::detail
