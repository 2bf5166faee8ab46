// Spin loops that wait for another thread's write. They run another iteration only when no other thread can run.
#pragma once

#include "device/emulator/memory.hpp"

namespace estoc::detail::emulated {

// A spin that no write ends. It may be waiting for a block that has yet to run.
struct EndlessSpin : KernelError {
  using KernelError::KernelError;
};

class Spins final : public SpinUnit, public Observer, private Waitable {
 public:
  Spins(Cluster& cluster, const Memory& memory) : cluster_(cluster), memory_(memory) {}

  void pause() override { cluster_.suspend(*this); }

  bool make_progress() override {
    if (waiters.empty()) return false;
    idle_rounds_ = memory_.global_writes() == writes_seen_ ? idle_rounds_ + 1 : 0;
    writes_seen_ = memory_.global_writes();
    if (idle_rounds_ > max_idle_rounds) throw EndlessSpin(cluster_.deadlock_report());
    cluster_.wake_all(*this);
    return true;
  }

 private:
  static constexpr int max_idle_rounds = 1000;

  [[nodiscard]] std::string describe(u32 /*detail*/) const override {
    return "a write to end its spin; a block can count only on those that started before it";
  }

  Cluster& cluster_;
  const Memory& memory_;
  u64 writes_seen_ = 0;
  int idle_rounds_ = 0;
};

}  // namespace estoc::detail::emulated
