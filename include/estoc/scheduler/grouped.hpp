// Tile schedulers for grouped GEMM, whose group sizes are in device memory. A cluster visits its work units in
// increasing order, so it reads each offset only once in each split-K slice.
#pragma once

#include <estoc/scheduler/group_offsets.hpp>
#include <estoc/scheduler/persistent.hpp>

namespace estoc::detail {

// The groups partition the rows, or with `by_columns` the columns. The tile order's `columns` counts the work units
// along the other dimension, times the split-K slices. A warp searches a window of groups at once, one in each lane.
// One thread would take 250 cycles for each group, which with a hundred small experts is a third of the kernel's time.
template <Tiling tiling, bool by_columns, class Parameters>
class GroupedMScheduler : public SchedulerBase<tiling, Parameters> {
 public:
  using SchedulerBase<tiling, Parameters>::SchedulerBase;
  static constexpr bool needs_whole_warp = true;

  ESTOC_DEVICE bool next(WorkTile& work) {
    const auto& arguments = this->arguments();
    for (u32 units = arch::shuffle(units_, window); unit_ >= units; units = arch::shuffle(units_, window)) {
      if (first_group_ >= arguments.groups.count - window) return false;
      unit_ -= units;
      read_next_window();
    }
    u32 before = 0;  // the last lane whose units all come before this one
    ESTOC_UNROLL
    for (u32 step = arch::warp_size / 2; step != 0; step /= 2)
      before += arch::shuffle(units_, before + step) <= unit_ ? step : 0;
    const int begin = arch::shuffle(end_, before), end = arch::shuffle(end_, before + 1);

    const auto [band, in_band] = arguments.order.units_per_band.divide(unit_ - arch::shuffle(units_, before));
    const u32 first = band * arguments.order.band_rows.value,
              height = lesser(units_along(end - begin) - first, arguments.order.band_rows.value);
    const auto [other_index, slice] = arguments.order.slices.divide(in_band / height);
    const int in_group = first + in_band % height, other = other_index,
              k_begin = slice * arguments.order.steps_per_slice;
    work = work_of<tiling>({.batch = first_group_ + int(before),
                            .row = by_columns ? other : in_group,
                            .column = by_columns ? in_group : other,
                            .k_begin = k_begin,
                            .k_end = lesser(k_begin + arguments.order.steps_per_slice, arguments.order.steps),
                            .output = int(slice) * arguments.groups.count},
                           arguments);
    (by_columns ? work.column : work.row) += begin;
    (by_columns ? work.columns : work.rows) = end;
    unit_ += cluster_position<tiling>(this->arguments()).unit_step();
    return true;
  }

 private:
  // Lane 0 stands for all the groups before the window.
  static constexpr int window = arch::warp_size - 1;

  ESTOC_DEVICE static u32 units_along(int length) {
    return ceil_div<u32>(length, by_columns ? tiling.tile.n * tiling.cluster.n : tiling.tile.m * tiling.cluster.m);
  }

  // Combines each lane's value with those of all the lanes before it.
  ESTOC_DEVICE static u32 scan(u32 value, auto combine) {
    ESTOC_UNROLL
    for (u32 distance = 1; distance < arch::warp_size; distance *= 2)
      if (const u32 earlier = arch::shuffle_up(value, distance); arch::lane_index() >= distance)
        value = combine(value, earlier);
    return value;
  }

  ESTOC_DEVICE void read_next_window() {
    const auto& arguments = this->arguments();
    if (first_group_ < 0) arch::wait_for_previous_kernel();
    first_group_ += window;
    const int lane = arch::lane_index(), extent = by_columns ? arguments.d.columns : arguments.d.rows;
    int end = arch::shuffle(end_, window);
    if (lane != 0 && lane <= arguments.groups.count - first_group_)
      end = arguments.groups.end_of(first_group_ + lane - 1, end, extent);
    end_ = scan(end, [](u32 x, u32 y) { return greater(x, y); });
    units_ = scan(units_along(end_ - arch::shuffle_up(end_, 1)) * arguments.order.columns,
                  [](u32 x, u32 y) { return x + y; });
  }

  int first_group_ = -window;                                            // of the window
  int end_ = 0;                                                          // of this lane's group
  u32 units_ = 0;                                                        // of the window, up to there
  u32 unit_ = cluster_position<tiling>(this->arguments()).first_unit();  // counted from the window's first
};

class GroupCursor {
 public:
  int index = -1, begin = 0, end = 0;

  ESTOC_DEVICE void advance(const GroupOffsets& groups, int extent) {
    if (index < 0) arch::wait_for_previous_kernel();
    begin = end;
    end = groups.end_of(++index, begin, extent);
  }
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
