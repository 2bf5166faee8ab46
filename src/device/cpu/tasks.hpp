// Divides a problem into tasks for the threads. A task is one rectangle of one result, over all of its K.
#pragma once

#include <vector>

#include "device/cpu/strided.hpp"

namespace estoc::detail::cpu {

struct Task {
  i64 batch;
  Block block;
  i64 first_k, end_k;
};

// Numbers the tasks of a problem, whose offsets it reads if it is grouped.
class TaskList {
 public:
  // `sizes` are those that are computed, perhaps transposed. No task is larger than `rows` by `columns`.
  TaskList(const Problem& problem, const Sizes& sizes, i64 rows, i64 columns)
      : ragged_(problem.groups().ragged),
        sizes_(sizes),
        rows_(rows),
        columns_(columns),
        row_tasks_(ceil_div(sizes.m, rows)),
        column_tasks_(ceil_div(sizes.n, columns)),
        size_(sizes.batches * row_tasks_ * column_tasks_) {
    if (ragged_ == Ragged::none) return;
    groups_.reserve(problem.batch[0]);
    size_ = 0;
    for (i64 i = 0, first = 0; i < problem.batch[0]; first = groups_[i++].end) {
      const i64 end = problem.groups().offsets.end_of(i, first, ragged_ == Ragged::m ? sizes.m : sizes.k);
      groups_.push_back({first, end, size_});
      size_ += (ragged_ == Ragged::m ? ceil_div(end - first, rows) : row_tasks_) * column_tasks_;
    }
  }

  [[nodiscard]] i64 size() const { return size_; }

  Task operator[](i64 index) const {
    const i64 column = index % column_tasks_ * columns_, columns = std::min(columns_, sizes_.n - column);
    if (ragged_ == Ragged::m) {
      const auto group = std::ranges::upper_bound(groups_, index, {}, &Group::first_task) - 1;
      const i64 row = group->first + (index - group->first_task) / column_tasks_ * rows_;
      return {group - groups_.begin(), {row, column, std::min(rows_, group->end - row), columns}, 0, sizes_.k};
    }
    const i64 batch = index / column_tasks_ / row_tasks_, row = index / column_tasks_ % row_tasks_ * rows_;
    const Block block{row, column, std::min(rows_, sizes_.m - row), columns};
    return ragged_ == Ragged::k ? Task{batch, block, groups_[batch].first, groups_[batch].end}
                                : Task{batch, block, 0, sizes_.k};
  }

 private:
  struct Group {
    i64 first, end, first_task;
  };

  Ragged ragged_;
  Sizes sizes_;
  i64 rows_, columns_;
  i64 row_tasks_, column_tasks_;  // tasks in one result
  i64 size_;
  std::vector<Group> groups_;
};

}  // namespace estoc::detail::cpu
