// Lets Ctrl-C end long work on the host. Without a handler, as in a C++ program, nothing is ever interrupted.
#pragma once

#include <atomic>
#include <ctime>
#include <utility>

#include <estoc/core/base.hpp>
#include <estoc/core/error.hpp>

namespace estoc::detail {

// Throws to end the work. The Python binding's handler runs Python's signal handlers, on the main thread only.
inline std::atomic<void (*)()> interrupt_handler = nullptr;
inline thread_local bool in_interrupt_handler = false, interrupts_are_held = false;

// Defers interrupts within a scope, for a caller that could not pass on what the handler throws.
class HeldInterrupts {
 public:
  HeldInterrupts() = default;
  HeldInterrupts(const HeldInterrupts&) = delete;
  HeldInterrupts& operator=(const HeldInterrupts&) = delete;
  ~HeldInterrupts() { interrupts_are_held = before_; }

 private:
  bool before_ = std::exchange(interrupts_are_held, true);
};

// Costs a few nanoseconds, and calls the handler at most ten times a second. What it throws is no estoc::Error.
inline void check_interrupt() {
  void (*const handler)() = interrupt_handler.load(std::memory_order_relaxed);
  if (handler == nullptr || in_interrupt_handler || interrupts_are_held) return;
  constexpr i64 period_ms = 100;
  thread_local i64 due_ms = 0;
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const i64 now_ms = i64(now.tv_sec) * 1000 + now.tv_nsec / 1'000'000;
  if (now_ms < due_ms) return;
  due_ms = now_ms + period_ms;
  struct Handling {
    Handling() { in_interrupt_handler = true; }
    ~Handling() { in_interrupt_handler = false; }
  } const handling;
  handler();
}

// For work that holds a lock or thread-local state across check_interrupt, and so cannot run within a signal handler.
inline void refuse_in_interrupt_handler(const char* what) {
  if (in_interrupt_handler)
    raise<DeviceError>(what, " cannot be used by a signal handler that interrupts another call of estoc");
}

}  // namespace estoc::detail
