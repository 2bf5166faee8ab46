// Recomputes accumulators that are NaN only because of padding. Three kinds of convolution kernel multiply real values
// by zeros that belong to no window, which would turn an infinity into NaN, or spread a NaN:
//
//   dgrad                  a tap that reaches past the edge of dy reads a zero, and has a real weight
//   wgrad with tap reuse   dy is zero at the positions that end each row, and x has real pixels there
//   unfolded fprop         the last stage repeats some pixels, and the filter has zeros for them
//
// Such a value reaches a whole column of the tile, or in fprop a row, so a thread need only test one accumulator of
// each. If one is not finite, the thread recomputes its NaN accumulators from the terms that really exist.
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
  static constexpr bool affects_rows = spec.conv.pass == ConvPass::fprop;

  const ConvArguments& arguments;
  const WorkTile& work;
  int first_k;  // of the warp in each stage

  // Adds the term at `k`, if it exists, and returns the next k.
  ESTOC_DEVICE int add(Acc& sum, int row, int column, int k) const {
    if constexpr (spec.conv.pass == ConvPass::fprop) k += add_unfolded(sum, row, column, k);
    if constexpr (spec.conv.pass == ConvPass::dgrad) k += add_tap(sum, row, column, k);
    if constexpr (spec.conv.pass == ConvPass::wgrad) k += add_position(sum, row, column, k);
    return skipped != 0 && k % warp_k == 0 ? k + skipped : k;
  }

 private:
  ESTOC_DEVICE static Acc element(const StridedView& view, int outer, int inner, int row, int column) {
    const i64 offset = outer * view.outer_batch_stride + inner * view.inner_batch_stride + row * view.row_stride +
                       column * view.column_stride;
    return widened<Acc>(static_cast<const TypeOf<spec.a.stored>*>(view.data)[offset]);
  }

  // These three return how far to move along K.

  ESTOC_DEVICE int add_unfolded(Acc& sum, int position, int filter, int k) const {
    const int stage_start = k - k % warp_k, channel = lesser(stage_start, arguments.a.last_channel) + k % warp_k;
    if (channel < stage_start) return stage_start - channel;
    const Pixel at = arguments.a.windows.position(position);
    sum += element(arguments.a.view, at.image, at.h, at.w, channel) * element(arguments.b.view, 0, 0, filter, k);
    return 1;
  }

  ESTOC_DEVICE int add_tap(Acc& sum, int position, int channel, int k) const {
    const Windows& windows = arguments.a.windows;
    const auto taps = Taps<spec.conv.stride_phases>::of(windows, unhoisted(work.stride_phase, k));
    const Pixel corner = windows.corner(position);
    TapIndex tap = taps.at(windows, k);
    const int to_next_tap = lesser(warp_k - k % warp_k, int(windows.k_per_tap.value) - tap.channel);
    if constexpr (spec.conv.reuses_taps)
      tap = {tap.h, tap.channel / warp_k % reused_taps, tap.channel / spec.tile.k * warp_k + k % warp_k};
    const int h = corner.h + taps.h.first_offset + tap.h * windows.h.offset_step;
    const int w = corner.w + taps.w.first_offset + tap.w * windows.w.offset_step;
    if (!is_inside(windows, h, w) || tap.channel >= windows.channels) return to_next_tap;
    const int filter = unhoisted(work.batch, k) * arguments.a.group_channels + tap.channel;
    sum += element(arguments.a.view, corner.image, h, w, filter) *
           element(arguments.b.view, taps.h.first_tap + tap.h * windows.h.tap_step,
                   taps.w.first_tap + tap.w * windows.w.tap_step, channel, filter);
    return 1;
  }

  ESTOC_DEVICE int add_position(Acc& sum, int filter, int column, int k) const {
    const Windows& windows = arguments.b.windows;
    const Pixel at = windows.position(k), corner = windows.corner(k);
    const int h = corner.h + column / spec.tile.n * windows.h.offset_step, w = corner.w + column % spec.tile.n / warp_k;
    if (column % warp_k >= windows.channels) return work.k_end - k;
    if (at.w >= windows.w.result_size) return 1;
    const int channel = work.batch * arguments.b.group_channels + column % warp_k;
    sum += element(arguments.a.view, at.image, at.h, at.w, work.batch * arguments.a.group_channels + filter) *
           (is_inside(windows, h, w) ? element(arguments.b.view, at.image, h, w, channel) : 0);
    return 1;
  }
};

// A thread has `rows` by `columns` accumulators: value(i, j) lies at row(i) and column(j) of the GEMM. For the whole
// warp.
template <int rows, int columns, class Value, class Row, class Column, class Terms>
ESTOC_DEVICE void recompute_nans(Value value, Row row, Column column, const Terms& terms) {
  using Acc = typename Terms::Acc;
  using arch::math::is_nan;
  const WorkTile& work = terms.work;
  // A bad value reaches a whole row or a whole column. The outer index counts those, and the inner one runs along them.
  constexpr bool by_rows = Terms::affects_rows;
  constexpr int outer_count = by_rows ? rows : columns, inner_count = by_rows ? columns : rows;
  const auto value_at = [&](int outer, int i) { return by_rows ? value(outer, i) : value(i, outer); };
  Acc parts[4] = {};
  ESTOC_UNROLL
  for (int j = 0; j < outer_count; ++j) parts[j % 4] = j < 4 ? value_at(j, 0) : parts[j % 4] + value_at(j, 0);
  if (is_nan(0 * ((parts[0] + parts[1]) + (parts[2] + parts[3])))) [[unlikely]] {
    // Past the GEMM's edge a tile holds whatever was in shared memory.
    bool affected = false;
    ESTOC_UNROLL
    for (int j = 0; j < outer_count; ++j) {
      bool all = by_rows ? row(j) < work.rows : column(j) < work.columns;
      ESTOC_UNROLL
      for (int i = 0; i < inner_count; ++i) all &= is_nan(0 * value_at(j, i));
      affected |= all;
    }
    // Registers need constant indices, so the accumulators are rotated through value(0, 0).
    ESTOC_NO_UNROLL
    for (int index = 0; affected && index < rows * columns; ++index) {
      Acc sum = value(0, 0);
      if (is_nan(sum) && row(index / columns) < work.rows && column(index % columns) < work.columns) {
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
