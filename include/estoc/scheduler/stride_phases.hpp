// The stride phases of a strided dgrad, under any schedule. They count among the columns of the tile order, so that
// those of one tile run together and share their windows in L2.
#pragma once

#include <estoc/operand/windows.hpp>
#include <estoc/scheduler/scheduler_base.hpp>

namespace estoc::detail {

template <Tiling tiling, class Arguments>
  requires(tiling.stride_phases)
ESTOC_DEVICE WorkTile work_of(const WorkUnit& whole, const Arguments& arguments) {
  WorkUnit unit = whole;
  const u32 columns = arguments.order.columns, place = unit.row % 2 == 0 ? unit.column : columns - 1 - unit.column;
  const auto [column, slot] = arguments.stride_phases.divide(place);
  // They differ in depth, so each wave hands a block the next one.
  const u32 wave = arguments.wave.divide(unit.row * columns + place - slot).quotient;
  const int stride_phase = int(arguments.stride_phases.divide(slot + wave).remainder);

  const Windows& windows = arguments.a.windows;
  const auto taps = Taps<true>::of(windows, stride_phase);
  const int depth = taps.h.count * taps.w.count * int(windows.tap_pitch.value);
  unit.column = int(column);
  unit.k_end = lesser(unit.k_end, ceil_div(depth, tiling.tile.k));
  unit.k_begin = lesser(unit.k_begin, unit.k_end);
  WorkTile work = work_of<Tiling{tiling.tile, tiling.cluster}>(unit, arguments);
  work.k_end = lesser(work.k_end, depth);
  work.stride_phase = stride_phase;
  return work;
}

}  // namespace estoc::detail
