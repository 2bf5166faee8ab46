// Commit groups, as cp.async, TMA stores and wgmma have them.
#pragma once

#include <vector>

#include <estoc/core/base.hpp>

namespace estoc::detail::emulated {

// One thread's asynchronous operations, in the groups that its commits make.
template <class Operation> class CommitGroups {
 public:
  void add(Operation operation) { entries_.push_back({committed_, std::move(operation)}); }
  void commit() { ++committed_; }
  [[nodiscard]] bool empty() const { return entries_.empty(); }

  // Visits, oldest first, what a wait that leaves `pending` groups must complete.
  template <class Visit> std::size_t visit_due(int pending, Visit visit) {
    std::size_t due = 0;
    for (; due < entries_.size() && entries_[due].group + pending < committed_; ++due) visit(entries_[due].operation);
    return due;
  }

  template <class Visit> void retire(int pending, Visit visit) {
    entries_.erase(entries_.begin(), entries_.begin() + visit_due(pending, visit));
  }

  // Also those that no commit has followed.
  template <class Visit> void retire_all(Visit visit) {
    for (Entry& entry : entries_) visit(entry.operation);
    entries_.clear();
  }

 private:
  struct Entry {
    u64 group;
    Operation operation;
  };

  std::vector<Entry> entries_;
  u64 committed_ = 0;
};

}  // namespace estoc::detail::emulated
