// Recomputes accumulators that are NaN only because of padding. Five kinds of convolution kernel multiply real values
// by zeros that belong to no window, which would turn an infinity into NaN, or spread a NaN:
//
//   dgrad                  a tap that reaches past the edge of dy reads a zero, and has a real weight
//   wgrad with tap reuse   dy is zero at the positions that end each row, and x has real pixels there
//   unfolded fprop         the last stage repeats some pixels, and the filter has zeros for them
//   merged groups          in fprop and dgrad, the filter has zeros for the channels of the other groups
//   merged stride phases   the filter has zeros for the taps that a phase lacks
//
// In the first two, such a value reaches a whole column of the tile, and in the others a whole row. So a thread need
// only test one accumulator of each. If one is not finite, the thread recomputes its NaN accumulators from the terms
// that really exist.
#pragma once

#include <estoc/arch/math.hpp>
#include <estoc/kernel/arguments.hpp>
#include <estoc/spec/kernel_spec.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc::detail {

// Returns `value`, since k is never negative, but the compiler cannot tell. So it does not hoist what depends on it out
// of the loop over k, which would take registers and make the largest tiles spill.
ESTOC_DEVICE int unhoisted(int value, int k) { return value + (k >> 31); }

// The terms that a warp has multiplied, read from global memory one at a time. Along K, `warp_k` consecutive terms
// belong to the same warp and the same TMA box, and the `skipped` after those belong to other warps.
template <KernelSpec spec, int warp_k, int skipped> struct DirectTerms {
  using Acc = TypeOf<spec.accumulator()>;
  static constexpr ConvSpec conv = spec.conv;
  static constexpr bool affects_columns = conv.pass != ConvPass::fprop;
  static constexpr bool affects_rows = conv.pass != ConvPass::wgrad && (conv.overlaps_stages || conv.merges_filter());

  const ConvArguments& arguments;
  const WorkTile& work;
  int first_k;  // of the warp in each stage

  // The others hold whatever was in shared memory: those past the GEMM's edge, and in wgrad those past a tap's
  // channels.
  [[nodiscard]] ESTOC_DEVICE bool has_column(int column) const {
    if constexpr (conv.pass == ConvPass::wgrad)
      if (column % (spec.tile.n / reused_taps) >= arguments.b.windows.channels) return false;
    return column < work.columns;
  }

  // Adds the term at `k`, if it exists, and returns the next k.
  ESTOC_DEVICE int add(Acc& sum, int row, int column, int k) const {
    if constexpr (conv.pass == ConvPass::wgrad)
      k += add_position(sum, row, column, k);
    else
      k += add_tap(sum, row, column, k);
    return skipped != 0 && k % warp_k == 0 ? k + skipped : k;
  }

 private:
  ESTOC_DEVICE static Acc element(const StridedView& view, Pixel at, int channel) {
    const i64 offset = offset_of(view, at) + channel * view.column_stride;
    return widened<Acc>(static_cast<const TypeOf<spec.a.stored>*>(view.data)[offset]);
  }

  [[nodiscard]] ESTOC_DEVICE bool share_a_group(int channel, int filter) const {
    const MergedGroups& merged = arguments.merged;
    return merged.channels.divide(channel).quotient == merged.filters.divide(filter).quotient;
  }

  // These two return how far to move along K.

  ESTOC_DEVICE int add_tap(Acc& sum, int position, int column, int k) const {
    constexpr bool dgrad = conv.pass == ConvPass::dgrad;
    const WindowArgument &image = arguments.a, &filter = arguments.b;
    const Windows& windows = image.windows;
    const auto taps = Taps<conv.rank, conv.stride_phases>::of(windows, unhoisted(work.stride_phase, k));
    TapIndex tap = taps.at(windows, k);
    const int in_box = k % warp_k, to_next_tap = lesser(warp_k - in_box, int(windows.k_per_tap.value) - tap.channel);
    if constexpr (conv.reuses_taps) {
      tap.w = tap.channel / warp_k % reused_taps;
      tap.channel = tap.channel / spec.tile.k * warp_k + in_box;
    }
    int channel = tap.channel;
    if constexpr (conv.overlaps_stages) {
      const int box_start = channel - in_box;
      channel = lesser(box_start, image.last_channel) + in_box;
      if (channel < box_start) return box_start - channel;
    }
    const Pixel at =
        displaced(displaced(windows.corner<conv.rank>(position), taps.first_offset()), taps.offset(windows, tap));
    const bool inside = windows.is_inside<conv.rank>(at);
    if ((dgrad && !inside) || tap.channel >= windows.channels) return to_next_tap;
    if (conv.merges_groups && !(dgrad ? share_a_group(column, channel) : share_a_group(channel, column))) return 1;
    const int group = unhoisted(work.batch, k);
    const auto [tap_row, tap_w] = taps.in_filter(windows, tap);
    if constexpr (conv.merges_phases) {
      const MergedPhases& phases = arguments.phases;
      const u32 merged_tap = tap_row * phases.axes[0].merged_taps.value + tap_w;
      if (phases.tap_of(phases.channels.divide(column).quotient, merged_tap) < 0) return to_next_tap;
    }
    sum += (inside ? element(image.view, at, group * image.group_channels + channel) : 0) *
           element(filter.view, {tap_row, tap_w, group * filter.group_rows + column},
                   group * filter.group_channels + tap.channel);
    return 1;
  }

  ESTOC_DEVICE int add_position(Acc& sum, int filter, int column, int k) const {
    constexpr int tap_columns = spec.tile.n / reused_taps;
    const WindowArgument &dy = arguments.a, &x = arguments.b;
    const Windows& windows = x.windows;
    const auto taps = Taps<conv.rank, false>::of(windows, 0);
    TapIndex tap = taps.at(windows, column);
    tap.w = tap.channel / tap_columns;
    const int channel = tap.channel % tap_columns, dy_channel = work.batch * dy.group_channels + filter;
    if (conv.merges_groups && (!share_a_group(channel, filter) || dy_channel >= arguments.merged.result_channels))
      return work.k_end - k;
    const Pixel position = windows.position<conv.rank>(k);
    if (position.w >= windows.w.result_size) return 1;
    const Pixel at = displaced(windows.corner<conv.rank>(k), taps.offset(windows, tap));
    sum += element(dy.view, position, dy_channel) *
           (windows.is_inside<conv.rank>(at) ? element(x.view, at, work.batch * x.group_channels + channel) : 0);
    return 1;
  }
};

// Whether all of a thread's accumulators in one of its rows or columns are infinite or NaN. value(i, j) is accumulator
// j of the row or column i.
template <int count, int length, class Value, class Exists> ESTOC_DEVICE bool has_spread(Value value, Exists exists) {
  using arch::math::is_nan;
  decltype(+value(0, 0)) parts[4] = {};
  ESTOC_UNROLL
  for (int i = 0; i < count; ++i) parts[i % 4] = i < 4 ? value(i, 0) : parts[i % 4] + value(i, 0);
  bool any = false;
  if (is_nan(0 * ((parts[0] + parts[1]) + (parts[2] + parts[3])))) [[unlikely]] {
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      bool all = exists(i);
      ESTOC_UNROLL
      for (int j = 0; j < length; ++j) all &= is_nan(0 * value(i, j));
      any |= all;
    }
  }
  return any;
}

// A thread has `rows` by `columns` accumulators: value(i, j) lies at row(i) and column(j) of the GEMM. For the whole
// warp.
template <int rows, int columns, class Value, class Row, class Column, class Terms>
ESTOC_DEVICE void recompute_nans(Value value, Row row, Column column, const Terms& terms) {
  using Acc = typename Terms::Acc;
  using arch::math::is_nan;
  const WorkTile& work = terms.work;
  bool affected = false;
  if constexpr (Terms::affects_rows)
    affected |= has_spread<rows, columns>([&](int i, int j) { return value(i, j); },
                                          [&](int i) { return row(i) < work.rows && terms.has_column(column(0)); });
  if constexpr (Terms::affects_columns)
    affected |= has_spread<columns, rows>([&](int j, int i) { return value(i, j); },
                                          [&](int j) { return row(0) < work.rows && terms.has_column(column(j)); });
  if (affected) [[unlikely]] {
    // Registers need constant indices, so the accumulators are rotated through value(0, 0).
    ESTOC_NO_UNROLL
    for (int index = 0; index < rows * columns; ++index) {
      Acc sum = value(0, 0);
      if (is_nan(sum) && row(index / columns) < work.rows && terms.has_column(column(index % columns))) {
        sum = 0;
        ESTOC_NO_UNROLL
        for (int k = work.k + terms.first_k; k < work.k_end && !is_nan(sum);) {
          const int flat = unhoisted(index, k);
          k = terms.add(sum, row(flat / columns), column(flat % columns), k);
        }
      }
      ESTOC_UNROLL
      for (int i = 1; i < rows * columns; ++i)
        value((i - 1) / columns, (i - 1) % columns) = value(i / columns, i % columns);
      value(rows - 1, columns - 1) = sum;
    }
  }
  arch::sync_warp();
}

}  // namespace estoc::detail
