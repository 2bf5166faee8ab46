#include "device/emulator/fiber.hpp"

#include <sys/mman.h>

#include <cstdint>

#include <estoc/core/error.hpp>

// Defined only when AddressSanitizer is in the process.
extern "C" {
__attribute__((weak)) void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom, std::size_t bytes);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void* fake_stack, const void** bottom, std::size_t* bytes);
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void* begin, std::size_t bytes);
}

#if !defined(ESTOC_PORTABLE_FIBERS)
// A hundred times faster than swapcontext, which makes a system call for the signal mask.
extern "C" void estoc_switch_stack(void** save, void* restore);
asm(R"(
  .pushsection .text
  .globl estoc_switch_stack
  .hidden estoc_switch_stack
  .type estoc_switch_stack, @function
estoc_switch_stack:
  pushq %rbp; pushq %rbx; pushq %r12; pushq %r13; pushq %r14; pushq %r15
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  popq %r15; popq %r14; popq %r13; popq %r12; popq %rbx; popq %rbp
  ret
  .popsection
)");
#endif

namespace estoc::detail::emulated {
namespace {

constexpr std::size_t guard_bytes = std::size_t{64} << 10, stack_bytes = std::size_t{256} << 10;

thread_local Fiber* resumed = nullptr;

void start_switch(void** fake_stack, const void* to, std::size_t bytes) {
  if (__sanitizer_start_switch_fiber != nullptr) __sanitizer_start_switch_fiber(fake_stack, to, bytes);
}

void finish_switch(void* fake_stack, const void** from, std::size_t* bytes) {
  if (__sanitizer_finish_switch_fiber != nullptr) __sanitizer_finish_switch_fiber(fake_stack, from, bytes);
}

void unpoison(char* stack) {
  if (__asan_unpoison_memory_region != nullptr) __asan_unpoison_memory_region(stack, stack_bytes);
}

}  // namespace

Fiber::Fiber() {
  void* mapping = mmap(nullptr, guard_bytes + stack_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) raise<DeviceError>("the emulator is out of memory for its threads' stacks");
  mapping_ = static_cast<char*>(mapping);
  mprotect(mapping_, guard_bytes, PROT_NONE);
}

Fiber::~Fiber() {
  unpoison(mapping_ + guard_bytes);
  munmap(mapping_, guard_bytes + stack_bytes);
}

void Fiber::reset(void (*body)(void*), void* argument) {
  body_ = body;
  argument_ = argument;
  finished_ = false;
  char* stack = mapping_ + guard_bytes;
  unpoison(stack);
#if defined(ESTOC_PORTABLE_FIBERS)
  getcontext(&context_);
  context_.uc_stack.ss_sp = stack;
  context_.uc_stack.ss_size = stack_bytes;
  context_.uc_link = nullptr;
  makecontext(&context_, start, 0);
#else
  // The stack tops are staggered, or every thread's hottest cache lines would compete for the same sets.
  const std::size_t stagger = reinterpret_cast<std::uintptr_t>(mapping_) / (guard_bytes + stack_bytes) % 61 * 64;
  void** top = reinterpret_cast<void**>(stack + stack_bytes - stagger);
  top[-1] = nullptr;  // where a call would have left its return address
  top[-2] = reinterpret_cast<void*>(start);
  context_ = static_cast<void*>(top - 8);
#endif
}

void Fiber::switch_context(Context& from, Context& to) {
#if defined(ESTOC_PORTABLE_FIBERS)
  swapcontext(&from, &to);
#else
  estoc_switch_stack(&from, to);
#endif
}

void Fiber::start() {
  Fiber& self = *resumed;
  finish_switch(nullptr, &self.caller_stack_, &self.caller_stack_bytes_);
  self.body_(self.argument_);
  self.finished_ = true;
  start_switch(nullptr, self.caller_stack_, self.caller_stack_bytes_);
  switch_context(self.context_, self.caller_);
}

bool Fiber::resume() {
  resumed = this;
  void* fake_stack = nullptr;
  start_switch(&fake_stack, mapping_ + guard_bytes, stack_bytes);
  switch_context(caller_, context_);
  finish_switch(fake_stack, nullptr, nullptr);
  return finished_;
}

void Fiber::suspend() {
  void* fake_stack = nullptr;
  start_switch(&fake_stack, caller_stack_, caller_stack_bytes_);
  switch_context(context_, caller_);
  finish_switch(fake_stack, &caller_stack_, &caller_stack_bytes_);
}

bool Fiber::holds(const void* address) const {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(mapping_ + guard_bytes) <
         stack_bytes;
}

}  // namespace estoc::detail::emulated
