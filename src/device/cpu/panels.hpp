// Copies strided elements into the order in which a kernel reads them, and widens them to the type of its sums.
#pragma once

#include <algorithm>
#include <cstring>

#include "device/cpu/strided.hpp"
#include "device/cpu/widening.hpp"

namespace estoc::detail::cpu {

// Every processor has vectors of 16 bytes, and wider ones would not copy much faster.
template <class Sum> using Narrow = typename VectorOf<Sum, 16>::Type;
template <class Sum> inline constexpr int narrow_lanes = 16 / sizeof(Sum);

// Turns rows into columns: to[k * pitch + i] = from[i * down + k], for `count` rows and one vector's steps of K.
template <int count, class Sum> void turn(const Sum* from, i64 down, Sum* to, i64 pitch) {
  using Vector = Narrow<Sum>;
  const auto row = [&](int i) { return Vector(*reinterpret_cast<const Vector*>(from + i * down)); };
  const auto step = [&](int k) -> Vector& { return *reinterpret_cast<Vector*>(to + k * pitch); };
  const Vector a = row(0), b = row(1);
  if constexpr (narrow_lanes<Sum> == 2) {
    step(0) = Vector{a[0], b[0]};
    step(1) = Vector{a[1], b[1]};
  } else {
    using Pairs = Narrow<u64>;
    const auto low = [](Vector x, Vector y) { return Pairs(Vector{x[0], y[0], x[1], y[1]}); };
    const auto high = [](Vector x, Vector y) { return Pairs(Vector{x[2], y[2], x[3], y[3]}); };
    const Pairs upper[] = {low(a, b), high(a, b)};
    if constexpr (count == 2) {
      for (int k = 0; k < 4; ++k) {
        const u64 pair = upper[k / 2][k % 2];
        std::memcpy(to + k * pitch, &pair, sizeof pair);
      }
    } else {
      const Pairs lower[] = {low(row(2), row(3)), high(row(2), row(3))};
      for (int k = 0; k < 4; ++k) step(k) = Vector(Pairs{upper[k / 2][k % 2], lower[k / 2][k % 2]});
    }
  }
}

// The same for any number of rows and steps.
template <class Sum> void turn(const Sum* from, i64 down, i64 rows, i64 steps, Sum* __restrict to, i64 pitch) {
  constexpr int lanes = narrow_lanes<Sum>;
  const i64 whole = steps / lanes * lanes;
  i64 row = 0;
  for (; row + lanes <= rows; row += lanes)
    for (i64 k = 0; k < whole; k += lanes) turn<lanes>(from + row * down + k, down, to + k * pitch + row, pitch);
  for (; row + 2 <= rows; row += 2)
    for (i64 k = 0; k < whole; k += lanes) turn<2>(from + row * down + k, down, to + k * pitch + row, pitch);
  if (row < rows)
    for (i64 k = 0; k < whole; ++k) to[k * pitch + row] = from[row * down + k];
  for (i64 k = whole; k < steps; ++k)
    for (i64 i = 0; i < rows; ++i) to[k * pitch + i] = from[i * down + k];
}

// to[k * pitch + i] = from[k * along + i]. `rows` is a number, or an integral_constant.
template <class T, class Sum, class Rows>
void copy_lines(const T* from, i64 along, Rows rows, i64 steps, Sum* __restrict to, i64 pitch) {
  const auto widen = widening<T, Sum>();
  for (i64 k = 0; k < steps; ++k) {
    __builtin_prefetch(from + (k + steps) * along);  // the lines that are copied next
    for (i64 i = 0; i < rows; ++i) to[k * pitch + i] = widen(from[k * along + i]);
  }
}

// With a whole panel's width as a constant, a line takes a few moves, and no loop or call.
template <int... widths, class T, class Sum>
void copy_lines_of_panel(const T* from, i64 along, i64 rows, i64 steps, Sum* to, i64 pitch) {
  const auto copy = [&](auto count) {
    copy_lines(from, along, count, steps, to, pitch);
    return true;
  };
  if (!((rows == widths && copy(std::integral_constant<int, widths>{})) || ...)) copy(rows);
}

// Narrow elements are widened first, along the rows where they are neighbours.
template <class T, class Sum> void turn(const T* from, i64 down, i64 rows, i64 steps, Sum* to, i64 pitch) {
  constexpr i64 most_rows = 8, most_steps = 256;
  Sum wide[most_rows * most_steps];
  for (i64 i = 0; i < rows; i += most_rows)
    for (i64 k = 0; k < steps; k += most_steps) {
      const i64 lines = std::min(most_rows, rows - i), length = std::min(most_steps, steps - k);
      copy_lines(from + i * down + k, down, length, lines, wide, most_steps);
      turn(+wide, most_steps, lines, length, to + k * pitch + i, pitch);
    }
}

// A panel holds `rows` rows, and has `pitch` places for each step of K.
struct PanelShape {
  i64 rows, pitch;
};

// Consecutive panels, each `depth` steps of K long.
template <class Sum> struct Panels {
  Sum* first;
  PanelShape shape;
  i64 depth;

  // The last panel is padded with zeros.
  void pad_after(i64 rows) const {
    if (rows % shape.rows == 0) return;
    Sum* last = first + rows / shape.rows * shape.pitch * depth;
    if (shape.rows == shape.pitch)
      std::fill_n(last, shape.rows * depth, Sum{});
    else
      for (i64 k = 0; k < depth; ++k) std::fill_n(last + k * shape.pitch, shape.rows, Sum{});
  }

  // Zeros for some steps of the panels that hold the first `rows` rows, which must have no gaps.
  void clear(i64 rows, i64 first_step, i64 steps) const {
    for (i64 row = 0; row < rows && steps != 0; row += shape.rows)
      std::fill_n(first + row * depth + first_step * shape.pitch, steps * shape.pitch, Sum{});
  }

  // `place` counts from the start of the panels.
  template <class T> void fill(const Block& place, const T* from, i64 down, i64 along) const {
    const i64 width = shape.rows, pitch = shape.pitch, rows = place.rows, steps = place.columns;
    const i64 first_lane = place.row % width, panel_size = pitch * depth;
    Sum* const first_panel = first + place.row / width * panel_size + place.column * pitch;
    const auto for_each_panel = [&](auto visit) {
      Sum* panel = first_panel;
      for (i64 row = 0, lane = first_lane; row < rows; row += width - lane, lane = 0, panel += panel_size)
        visit(from + row * down, std::min(width - lane, rows - row), panel + lane);
    };
    if (down == 1) {
      // A few of the source's lines are followed to their ends, as prefetchers like.
      constexpr i64 lines = 8;
      for (i64 k = 0; k < steps; k += lines)
        for_each_panel([&](const T* source, i64 count, Sum* to) {
          copy_lines_of_panel<4, 6, 8, 12, 16, 32>(source + k * along, along, count, std::min(lines, steps - k),
                                                   to + k * pitch, pitch);
        });
    } else if (along == 1 && steps >= 4) {
      for_each_panel([&](const T* source, i64 count, Sum* to) { turn(source, down, count, steps, to, pitch); });
    } else {
      const auto widen = widening<T, Sum>();
      for_each_panel([&](const T* source, i64 count, Sum* __restrict to) {
        for (i64 k = 0; k < steps; ++k)
          for (i64 i = 0; i < count; ++i) to[k * pitch + i] = widen(source[i * down + k * along]);
      });
    }
  }
};

}  // namespace estoc::detail::cpu
