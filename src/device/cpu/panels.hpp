// Copies strided elements into the order in which a kernel reads them, and widens them to the accumulator type.
#pragma once

#include <algorithm>
#include <cstring>

#include "device/cpu/strided.hpp"
#include "device/cpu/widening.hpp"

namespace estoc::detail::cpu {

// Every processor has vectors of 16 bytes, and wider ones would not copy much faster.
template <class Acc> using Narrow = typename VectorOf<Acc, 16>::Type;
template <class Acc> inline constexpr int narrow_lanes = 16 / sizeof(Acc);

// to[k * pitch + i] = from[i * row_stride + k], for `count` rows and one vector's steps of K.
template <int count, class Acc> void transpose(const Acc* from, i64 row_stride, Acc* to, i64 pitch) {
  using Vector = Narrow<Acc>;
  const auto row = [&](int i) { return Vector(*reinterpret_cast<const Vector*>(from + i * row_stride)); };
  const auto step = [&](int k) -> Vector& { return *reinterpret_cast<Vector*>(to + k * pitch); };
  const Vector a = row(0), b = row(1);
  if constexpr (narrow_lanes<Acc> == 2) {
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
template <class Acc>
void transpose(const Acc* from, i64 row_stride, i64 rows, i64 steps, Acc* __restrict to, i64 pitch) {
  constexpr int lanes = narrow_lanes<Acc>;
  const i64 vector_end = steps / lanes * lanes;
  i64 row = 0;
  for (; row + lanes <= rows; row += lanes)
    for (i64 k = 0; k < vector_end; k += lanes)
      transpose<lanes>(from + row * row_stride + k, row_stride, to + k * pitch + row, pitch);
  for (; row + 2 <= rows; row += 2)
    for (i64 k = 0; k < vector_end; k += lanes)
      transpose<2>(from + row * row_stride + k, row_stride, to + k * pitch + row, pitch);
  if (row < rows)
    for (i64 k = 0; k < vector_end; ++k) to[k * pitch + row] = from[row * row_stride + k];
  for (i64 k = vector_end; k < steps; ++k)
    for (i64 i = 0; i < rows; ++i) to[k * pitch + i] = from[i * row_stride + k];
}

// to[k * pitch + i] = from[k * k_stride + i]. `rows` is a number, or an integral_constant.
template <class T, class Acc, class Rows>
void copy_steps(const T* from, i64 k_stride, Rows rows, i64 steps, Acc* __restrict to, i64 pitch) {
  const auto widen = widening<T, Acc>();
  for (i64 k = 0; k < steps; ++k) {
    __builtin_prefetch(from + (k + steps) * k_stride);  // the steps that are copied next
    for (i64 i = 0; i < rows; ++i) to[k * pitch + i] = widen(from[k * k_stride + i]);
  }
}

// With a whole panel's width as a constant, a step takes a few moves, and no loop or call.
template <int... widths, class T, class Acc>
void copy_panel_steps(const T* from, i64 k_stride, i64 rows, i64 steps, Acc* to, i64 pitch) {
  const auto copy = [&](auto count) {
    copy_steps(from, k_stride, count, steps, to, pitch);
    return true;
  };
  if (!((rows == widths && copy(std::integral_constant<int, widths>{})) || ...)) copy(rows);
}

// Narrow elements are widened first, along the rows, which are contiguous.
template <class T, class Acc> void transpose(const T* from, i64 row_stride, i64 rows, i64 steps, Acc* to, i64 pitch) {
  constexpr i64 max_rows = 8, max_steps = 256;
  Acc wide[max_rows * max_steps];
  for (i64 i = 0; i < rows; i += max_rows)
    for (i64 k = 0; k < steps; k += max_steps) {
      const i64 count = std::min(max_rows, rows - i), length = std::min(max_steps, steps - k);
      copy_steps(from + i * row_stride + k, row_stride, length, count, wide, max_steps);
      transpose(+wide, max_steps, count, length, to + k * pitch + i, pitch);
    }
}

// A panel holds `rows` rows, and has `pitch` elements for each step of K.
struct PanelShape {
  i64 rows, pitch;
};

// Consecutive panels, each `k_count` steps of K long.
template <class Acc> struct Panels {
  Acc* first;
  PanelShape shape;
  i64 k_count;

  // A row's first element. The next ones are `shape.pitch` apart.
  [[nodiscard]] Acc* lane(i64 row) const { return first + row / shape.rows * shape.pitch * k_count + row % shape.rows; }

  // The last panel is padded with zeros.
  void pad_after(i64 rows) const {
    if (rows % shape.rows == 0) return;
    Acc* last = first + rows / shape.rows * shape.pitch * k_count;
    if (shape.rows == shape.pitch)
      std::fill_n(last, shape.rows * k_count, Acc{});
    else
      for (i64 k = 0; k < k_count; ++k) std::fill_n(last + k * shape.pitch, shape.rows, Acc{});
  }

  // Zeros for some steps of the panels that hold the first `rows` rows, which must have no gaps.
  void clear(i64 rows, i64 first_step, i64 steps) const {
    for (i64 row = 0; row < rows && steps != 0; row += shape.rows)
      std::fill_n(first + row * k_count + first_step * shape.pitch, steps * shape.pitch, Acc{});
  }

  // `target` counts from the start of the panels.
  template <class T> void fill(const Block& target, const T* from, i64 row_stride, i64 k_stride) const {
    const i64 width = shape.rows, pitch = shape.pitch, rows = target.rows, steps = target.columns;
    const i64 first_lane = target.row % width, panel_size = pitch * k_count;
    Acc* const first_panel = first + target.row / width * panel_size + target.column * pitch;
    const auto for_each_panel = [&](auto visit) {
      Acc* panel = first_panel;
      for (i64 row = 0, lane = first_lane; row < rows; row += width - lane, lane = 0, panel += panel_size)
        visit(from + row * row_stride, std::min(width - lane, rows - row), panel + lane);
    };
    if (row_stride == 1) {
      // A few steps of K at a time, across all panels, so that the hardware prefetcher sees a few long streams.
      constexpr i64 k_group = 8;
      for (i64 k = 0; k < steps; k += k_group)
        for_each_panel([&](const T* source, i64 count, Acc* to) {
          copy_panel_steps<4, 6, 8, 12, 16, 32>(source + k * k_stride, k_stride, count, std::min(k_group, steps - k),
                                                to + k * pitch, pitch);
        });
    } else if (k_stride == 1 && steps >= 4) {
      for_each_panel(
          [&](const T* source, i64 count, Acc* to) { transpose(source, row_stride, count, steps, to, pitch); });
    } else {
      const auto widen = widening<T, Acc>();
      for_each_panel([&](const T* source, i64 count, Acc* __restrict to) {
        for (i64 k = 0; k < steps; ++k)
          for (i64 i = 0; i < count; ++i) to[k * pitch + i] = widen(source[i * row_stride + k * k_stride]);
      });
    }
  }
};

}  // namespace estoc::detail::cpu
