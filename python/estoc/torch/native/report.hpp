// How many calls and FLOPs ran on estoc, and how many were left to PyTorch for each reason.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "arguments.hpp"

namespace estoc::aten {

// The FLOPs of a call whose arguments have not been checked yet. A convolution's depend on the size of its result.
class Flops {
 public:
  explicit Flops(const Arguments& arguments) {
    const at::Tensor &a = arguments.tensor(Role::a), &b = arguments.tensor(Role::b);
    if (a.dim() < 2 || b.dim() < 1) return;
    if (!arguments.has(Role::groups)) {
      const bool splits_columns = a.dim() == 3 && b.dim() == 2;
      fixed_ = splits_columns
                   ? 2.0 * double(b.numel()) * double(a.size(1))
                   : (a.is_complex() ? 8.0 : 2.0) * double(a.numel()) * double(b.dim() == 1 ? 1 : b.size(-1));
      return;
    }
    const double each = 2.0 * double(b.numel()) / double(std::max<std::int64_t>(b.size(0), 1));
    if (arguments.flag(Role::transposed))
      fixed_ = each * double(a.numel());
    else if (arguments.has(Role::dy))
      fixed_ = each * double(arguments.tensor(Role::dy).numel());
    else
      for_each_result_ = each;
    if (!arguments.has(Role::output_mask)) return;
    const c10::List<bool> wanted = arguments[Role::output_mask].toBoolList();
    fixed_ *= int(wanted[0]) + int(wanted[1]);
  }

  [[nodiscard]] double with(const c10::IValue& result) const {
    return for_each_result_ == 0 ? fixed_ : for_each_result_ * double(result.toTensor().numel());
  }

 private:
  double fixed_ = 0, for_each_result_ = 0;
};

class Report {
 public:
  using Visit = void (*)(const char* reason, std::int64_t calls, double flops);

  // An empty reason stands for the calls that ran on estoc.
  void add(std::string_view reason, double flops) {
    const std::scoped_lock lock(mutex_);
    auto row = rows_.find(reason);
    // The library's own refusals quote shapes, which a long run could vary without end.
    if (row == rows_.end())
      row = rows_.try_emplace(std::string(rows_.size() < most_rows || reason.empty() ? reason : "other reasons")).first;
    ++row->second.calls;
    row->second.flops += flops;
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    rows_.clear();
  }

  void for_each(Visit visit) {
    std::unique_lock lock(mutex_);
    const auto rows = rows_;
    lock.unlock();  // `visit` takes the GIL
    for (const auto& [reason, row] : rows) visit(reason.c_str(), row.calls, row.flops);
  }

 private:
  static constexpr std::size_t most_rows = 100;

  struct Row {
    std::int64_t calls = 0;
    double flops = 0;
  };

  std::mutex mutex_;
  std::map<std::string, Row, std::less<>> rows_;
};

}  // namespace estoc::aten
