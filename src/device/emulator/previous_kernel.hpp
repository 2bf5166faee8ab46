// The kernel before a dependent launch. It ends as late as is legal: when no thread of the cluster can go on without
// it. So a thread may rely on another's wait only if a barrier lies between them.
#pragma once

#include "device/emulator/cluster.hpp"

namespace estoc::detail::emulated {

class PreviousKernel final : public Observer, private Waitable {
 public:
  explicit PreviousKernel(Cluster& cluster)
      : cluster_(cluster), runs_(cluster.launch().shape.dependent && cluster.launch().target == arch::Target::sm90) {}

  [[nodiscard]] bool runs() const { return runs_; }

  void wait() {
    if (runs_) cluster_.suspend(*this);
  }

  bool make_progress() override {
    if (waiters.empty()) return false;
    runs_ = false;
    cluster_.wake_all(*this);
    return true;
  }

 private:
  [[nodiscard]] std::string describe(u32 /*detail*/) const override { return "the previous kernel"; }

  Cluster& cluster_;
  bool runs_;
};

}  // namespace estoc::detail::emulated
