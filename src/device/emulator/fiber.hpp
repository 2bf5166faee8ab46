// A stack of its own for each GPU thread. Control passes only between one fiber and the code that resumed it.
#pragma once

#include <cstddef>

#if !defined(__x86_64__) || !defined(__ELF__)
#define ESTOC_PORTABLE_FIBERS
#endif
#if defined(ESTOC_PORTABLE_FIBERS)
#include <ucontext.h>
#endif

namespace estoc::detail::emulated {

class Fiber {
 public:
  Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  // Drops whatever was on the stack, without unwinding it.
  void reset(void (*body)(void*), void* argument);

  // Runs until the body suspends or returns. True if it returned.
  bool resume();
  void suspend();

  [[nodiscard]] bool holds(const void* address) const;

 private:
  static void start();

#if defined(ESTOC_PORTABLE_FIBERS)
  using Context = ucontext_t;
#else
  using Context = void*;  // the stack pointer; the registers lie above it
#endif
  static void switch_context(Context& from, Context& to);

  char* mapping_ = nullptr;
  Context context_{}, caller_{};
  void (*body_)(void*) = nullptr;
  void* argument_ = nullptr;
  bool finished_ = false;
  // For AddressSanitizer, which must be told of every change of stack.
  const void* caller_stack_ = nullptr;
  std::size_t caller_stack_bytes_ = 0;
};

}  // namespace estoc::detail::emulated
