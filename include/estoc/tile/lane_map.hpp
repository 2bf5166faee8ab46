// Which lane of a warp holds which element of a matrix. One form describes mma.sync, MFMA and SIMT alike.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc {

// Along one dimension, each lane holds `run` consecutive elements, and the lanes repeat every period(). The bits of a
// lane's index that `lane_bits` marks give its slot in a period; lanes that agree in those bits hold the same elements.
struct LaneAxis {
  int run = 1;
  u32 lane_bits = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int lanes() const { return lane_slot(~0U) + 1; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int period() const { return run * lanes(); }

  // A lane's value i lies at first(lane) + offset(i).
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int first(u32 lane) const { return lane_slot(lane) * run; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int offset(int i) const { return i / run * period() + i % run; }

  bool operator==(const LaneAxis&) const = default;

 private:
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int lane_slot(u32 lane) const {
    const u32 lowest = lane_bits & -lane_bits;
    if (((lane_bits + lowest) & lane_bits) == 0) return lowest == 0 ? 0 : int((lane & lane_bits) / lowest);
    u32 gathered = 0;
    ESTOC_UNROLL
    for (int bit = 5; bit >= 0; --bit)
      if ((lane_bits >> bit & 1) != 0) gathered = gathered << 1 | (lane >> bit & 1);
    return int(gathered);
  }
};

// For an operand, rows run along M or N and columns along K.
struct LaneMap {
  LaneAxis rows, columns;
  bool operator==(const LaneMap&) const = default;
};

// `rows` by `columns` lanes, both powers of two, each holding blocks of `row_run` by `column_run`. Every four
// consecutive lanes form a 2x2 square, which lets shared memory serve twice as many of their 16-byte loads at once.
ESTOC_HOST_DEVICE constexpr LaneMap lane_grid(int rows, int columns, int row_run = 1, int column_run = 1) {
  const u32 all = rows * columns - 1, column_bits = rows > 1 ? (columns - 1) * 2 : all;
  return {{row_run, all & ~column_bits}, {column_run, column_bits}};
}

}  // namespace estoc
