// Persistent tile schedulers, which deal work units to the grid's clusters round-robin.
#pragma once

#include <estoc/scheduler/scheduler_base.hpp>

namespace estoc::detail {

template <Tiling tiling, class Parameters> class PersistentScheduler : public SchedulerBase<tiling, Parameters> {
 public:
  using SchedulerBase<tiling, Parameters>::SchedulerBase;

  ESTOC_DEVICE bool next(WorkTile& work) {
    const auto& arguments = this->arguments();
    if (unit_ >= arguments.order.units) return false;
    work = work_of<tiling>(arguments.order[unit_], arguments);
    unit_ += cluster_position<tiling>(this->arguments()).unit_step();
    return true;
  }

  [[nodiscard]] ESTOC_DEVICE bool is_last_tile() const { return unit_ >= this->arguments().order.units; }

 private:
  u32 unit_ = cluster_position<tiling>(this->arguments()).first_unit();
};

// The work units of several unrelated problems, one problem after another.
template <Tiling tiling, class List> class ListScheduler : public SchedulerDefaults<tiling> {
 public:
  using Epilogue = typename List::Epilogue;

  ESTOC_DEVICE explicit ListScheduler(const List& list) : list_(list) {}

  [[nodiscard]] ESTOC_DEVICE const auto& arguments() const { return list_.entries[entry_].arguments; }
  [[nodiscard]] ESTOC_DEVICE const Epilogue& epilogue() const { return list_.entries[entry_].epilogue; }

  ESTOC_DEVICE bool next(WorkTile& work) {
    for (; unit_ >= arguments().order.units; ++entry_) {
      if (entry_ + 1 == list_.count) return false;
      unit_ -= arguments().order.units;
    }
    work = work_of<tiling>(arguments().order[unit_], arguments());
    unit_ += cluster_position<tiling>(this->arguments()).unit_step();
    return true;
  }

 private:
  const List& list_;
  int entry_ = 0;
  u32 unit_ = cluster_position<tiling>(list_.entries[0].arguments).first_unit();  // counted from the entry's first
};

}  // namespace estoc::detail
