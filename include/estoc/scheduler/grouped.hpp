// Tile schedulers for grouped GEMM, whose group sizes are in device memory. A cluster visits its work units in
// increasing order, so it reads each offset only once in each split-K slice.
#pragma once

#include <estoc/scheduler/group_offsets.hpp>
#include <estoc/scheduler/persistent.hpp>

namespace estoc::detail {

class GroupCursor {
 public:
  int index = -1, begin = 0, end = 0;

  ESTOC_DEVICE void advance(const GroupOffsets& groups, int extent) {
    if (index < 0) arch::wait_for_previous_kernel();
    begin = end;
    end = groups.end_of(++index, begin, extent);
  }
};

// The groups partition the rows, or with `by_columns` the columns. The tile order's `columns` counts the work units
// along the other dimension, times the split-K slices.
template <Tiling tiling, bool by_columns, class Parameters>
class GroupedMScheduler : public SchedulerBase<tiling, Parameters> {
 public:
  using SchedulerBase<tiling, Parameters>::SchedulerBase;

  ESTOC_DEVICE bool next(WorkTile& work) {
    const auto& arguments = this->arguments();
    const u32 other_units = arguments.order.columns;
    while (unit_ >= group_units() * other_units) {
      if (group_.index + 1 == arguments.groups.count) return false;
      unit_ -= group_units() * other_units;
      group_.advance(arguments.groups, by_columns ? arguments.d.columns : arguments.d.rows);
    }
    const auto [band, in_band] = arguments.order.units_per_band.divide(unit_);
    const u32 first = band * arguments.order.band_rows.value,
              height = lesser(group_units() - first, arguments.order.band_rows.value);
    const auto [other_index, slice] = arguments.order.slices.divide(in_band / height);
    const int in_group = first + in_band % height, other = other_index,
              k_begin = slice * arguments.order.steps_per_slice;
    work = work_of<tiling>({.batch = group_.index,
                            .row = by_columns ? other : in_group,
                            .column = by_columns ? in_group : other,
                            .k_begin = k_begin,
                            .k_end = lesser(k_begin + arguments.order.steps_per_slice, arguments.order.steps),
                            .output = int(slice) * arguments.groups.count},
                           arguments);
    (by_columns ? work.column : work.row) += group_.begin;
    (by_columns ? work.columns : work.rows) = group_.end;
    unit_ += cluster_position<tiling>(this->arguments()).unit_step();
    return true;
  }

 private:
  [[nodiscard]] ESTOC_DEVICE u32 group_units() const {
    return ceil_div<u32>(group_.end - group_.begin,
                         by_columns ? tiling.tile.n * tiling.cluster.n : tiling.tile.m * tiling.cluster.m);
  }

  GroupCursor group_;
  u32 unit_ = cluster_position<tiling>(this->arguments()).first_unit();  // counted from the group's first
};

// The groups partition K, and split-K slices partition each group. Loads start on a multiple of `alignment`, and an
// empty slice still takes one stage.
template <Tiling tiling, int alignment, class Parameters>
class GroupedKScheduler : public PersistentScheduler<tiling, Parameters> {
 public:
  using PersistentScheduler<tiling, Parameters>::PersistentScheduler;
  static constexpr bool may_cut_stages = true;

  ESTOC_DEVICE bool next(WorkTile& work) {
    if (!PersistentScheduler<tiling, Parameters>::next(work)) return false;
    const auto& arguments = this->arguments();
    if (work.batch < group_.index) group_ = {};  // the next slice
    while (group_.index < work.batch) group_.advance(arguments.groups, arguments.a.columns);
    const Divisor slices = arguments.order.slices;
    const u32 origin = group_.begin / alignment * alignment,
              length = round_up<u32>(slices.divide(group_.end - origin + slices.value - 1).quotient, tiling.tile.k),
              first = origin + arguments.order.batches.divide(work.output).quotient * length;
    work.k_first = clamped<u32>(first, group_.begin, group_.end);
    work.k_end = lesser<u32>(first + length, group_.end);
    work.k = work.k_first / alignment * alignment;
    work.steps = greater(ceil_div(work.k_end - work.k, +tiling.tile.k), 1);
    return true;
  }

 private:
  GroupCursor group_;
};

}  // namespace estoc::detail
