// Schedules whose groups have extents that only the GPU knows. A cluster's units only go forward, so it reads each
// offset once.
#pragma once

#include <estoc/schedule/persistent.hpp>

namespace estoc::detail {

// Whatever the offsets hold, each group lies inside the extent and after the one before it.
class GroupCursor {
 public:
  int index = -1, begin = 0, end = 0;

  ESTOC_DEVICE void advance(const GroupOffsets& groups, int extent) {
    if (index < 0) arch::wait_for_previous_kernel();
    begin = end;
    end = clamped(groups.ends[++index * groups.stride], begin, extent);
  }
};

// Groups share out the rows, or with `by_columns` the columns. The order's `columns` counts units along the other side.
template <Tiling tiling, bool by_columns, class Problem> class RaggedTiles : public BasicSchedule<Problem> {
 public:
  using BasicSchedule<Problem>::BasicSchedule;

  ESTOC_DEVICE bool next(Work& work) {
    const auto& arguments = this->arguments();
    const u32 across = arguments.order.columns;
    while (unit_ >= down() * across) {
      if (group_.index + 1 == arguments.groups.count) return false;
      unit_ -= down() * across;
      group_.advance(arguments.groups, by_columns ? arguments.d.columns : arguments.d.rows);
    }
    const auto [band, in_band] = arguments.order.units_per_band.divide(unit_);
    const u32 first = band * arguments.order.band_rows.value,
              height = lesser(down() - first, arguments.order.band_rows.value);
    const int along = first + in_band % height, other = in_band / height;
    work = work_of<tiling>(
        {group_.index, by_columns ? other : along, by_columns ? along : other, 0, arguments.order.steps, 0}, arguments);
    (by_columns ? work.column : work.row) += group_.begin;
    (by_columns ? work.columns : work.rows) = group_.end;
    unit_ += place_in_cluster<tiling>(this->arguments()).unit_step();
    return true;
  }

 private:
  [[nodiscard]] ESTOC_DEVICE u32 down() const {
    return ceil_div<u32>(group_.end - group_.begin,
                         by_columns ? tiling.tile.n * tiling.cluster.n : tiling.tile.m * tiling.cluster.m);
  }

  GroupCursor group_;
  u32 unit_ = place_in_cluster<tiling>(this->arguments()).first_unit();  // counted from the group's first
};

// Groups share out K. Loads start on a multiple of `alignment`, and an empty group still takes one stage.
template <Tiling tiling, int alignment, class Problem> class RaggedDepth : public PersistentSchedule<tiling, Problem> {
 public:
  using PersistentSchedule<tiling, Problem>::PersistentSchedule;

  ESTOC_DEVICE bool next(Work& work) {
    if (!PersistentSchedule<tiling, Problem>::next(work)) return false;
    while (group_.index < work.problem) group_.advance(this->arguments().groups, this->arguments().a.columns);
    work.k_first = group_.begin;
    work.k_end = group_.end;
    work.k = group_.begin / alignment * alignment;
    work.steps = greater(ceil_div(group_.end - work.k, +tiling.tile.k), 1);
    return true;
  }

 private:
  GroupCursor group_;
};

}  // namespace estoc::detail
