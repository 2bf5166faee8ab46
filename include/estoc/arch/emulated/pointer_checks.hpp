// Lets the emulator see plain pointer accesses. The compiler's address and alignment instrumentation calls these
// hooks in place of a sanitizer's runtime; cmake/EmulatorFlags.cmake has the flags.
#pragma once

#include <estoc/arch/emulated/machine.hpp>

#if defined(ESTOC_CHECK_POINTERS)

namespace estoc::detail::emulated {

ESTOC_UNCHECKED inline void check_access(const void* pointer, u64 bytes, Access access) {
  if (running != nullptr) execute(&MemoryUnit::check_pointer, pointer, bytes, access);
}

// The record that GCC and Clang pass to the alignment handler.
struct TypeMismatch {
  const char* file;
  u32 line, column;
  const void* type;
  u8 log_alignment;
};

}  // namespace estoc::detail::emulated

#define ESTOC_HOOK extern "C" __attribute__((weak)) ESTOC_UNCHECKED void
#define ESTOC_HOOKS(name, access)                                                              \
  ESTOC_HOOK __asan_##name##N_noabort(void* at, long bytes) {                                  \
    estoc::detail::emulated::check_access(at, bytes, estoc::detail::emulated::Access::access); \
  }                                                                                            \
  ESTOC_HOOK __asan_##name##1_noabort(void* at) { __asan_##name##N_noabort(at, 1); }           \
  ESTOC_HOOK __asan_##name##2_noabort(void* at) { __asan_##name##N_noabort(at, 2); }           \
  ESTOC_HOOK __asan_##name##4_noabort(void* at) { __asan_##name##N_noabort(at, 4); }           \
  ESTOC_HOOK __asan_##name##8_noabort(void* at) { __asan_##name##N_noabort(at, 8); }           \
  ESTOC_HOOK __asan_##name##16_noabort(void* at) { __asan_##name##N_noabort(at, 16); }

ESTOC_HOOKS(load, read)
ESTOC_HOOKS(store, write)

ESTOC_HOOK __asan_handle_no_return() {}
ESTOC_HOOK __asan_before_dynamic_init(const void* /*module*/) {}
ESTOC_HOOK __asan_after_dynamic_init() {}

ESTOC_HOOK __ubsan_handle_type_mismatch_v1(void* record, void* pointer) {
  using namespace estoc::detail::emulated;
  const estoc::u64 alignment = 1ULL << static_cast<const TypeMismatch*>(record)->log_alignment;
  if (running != nullptr) execute(&MemoryUnit::report_misaligned, pointer, alignment);
}

#undef ESTOC_HOOKS
#undef ESTOC_HOOK

#endif
