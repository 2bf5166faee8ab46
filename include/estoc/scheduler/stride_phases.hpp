// Adds the stride phases of a strided dgrad to any tile scheduler. They count as columns of the tile order, so that the
// phases of one tile run together and share their windows in L2.
#pragma once

#include <estoc/operand/windows.hpp>
#include <estoc/scheduler/scheduler_base.hpp>

namespace estoc::detail {

template <Tiling tiling, class Arguments>
  requires(tiling.conv.stride_phases)
ESTOC_DEVICE WorkTile work_of(const WorkUnit& ordered, const Arguments& arguments) {
  WorkUnit unit = ordered;
  const u32 columns = arguments.order.columns, position = unit.row % 2 == 0 ? unit.column : columns - 1 - unit.column;
  const auto [column, slot] = arguments.stride_phases.divide(position);
  // The phases differ in K, so a block's phase rotates from wave to wave, which balances the load.
  const u32 wave = arguments.wave.divide(unit.row * columns + position - slot).quotient;
  const int stride_phase = int(arguments.stride_phases.divide(slot + wave).remainder);

  const Windows& windows = arguments.a.windows;
  const int phase_k = Taps<tiling.conv.rank, true>::of(windows, stride_phase).count() * int(windows.k_per_tap.value);
  unit.column = int(column);
  unit.k_end = lesser(unit.k_end, ceil_div(phase_k, tiling.tile.k));
  unit.k_begin = lesser(unit.k_begin, unit.k_end);
  WorkTile work = plain_work_of<tiling>(unit, arguments);
  work.k_end = lesser(work.k_end, phase_k);
  work.stride_phase = stride_phase;
  return work;
}

}  // namespace estoc::detail
