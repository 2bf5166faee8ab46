// Host only: the calls in which the runtimes of CUDA and HIP differ only by their prefix.
#pragma once

#if defined(__CUDACC__)
#include <cuda_runtime.h>
#define ESTOC_RUNTIME(name) cuda##name
#define ESTOC_RUNTIME_NAME "CUDA"
#else
#include <hip/hip_runtime.h>
#define ESTOC_RUNTIME(name) hip##name
#define ESTOC_RUNTIME_NAME "HIP"
#endif

#include <estoc/core/base.hpp>
#include <estoc/core/error.hpp>

namespace estoc::detail::target {

using Stream = ESTOC_RUNTIME(Stream_t);

inline void check(ESTOC_RUNTIME(Error_t) status, const char* action) {
  if (status == ESTOC_RUNTIME(Success)) return;
  static_cast<void>(ESTOC_RUNTIME(GetLastError)());  // reported here, so it must not fail a later call too
  raise<DeviceError>(ESTOC_RUNTIME_NAME " could not ", action, ": ", ESTOC_RUNTIME(GetErrorString)(status));
}

template <class Attribute> int device_attribute(Attribute which) {
  int device = 0, value = 0;
  check(ESTOC_RUNTIME(GetDevice)(&device), "find a GPU");
  check(ESTOC_RUNTIME(DeviceGetAttribute)(&value, which, device), "describe the GPU");
  return value;
}

inline void* allocate(u64 bytes, void* stream) {
  void* memory = nullptr;
  check(ESTOC_RUNTIME(MallocAsync)(&memory, greater<u64>(bytes, 1), static_cast<Stream>(stream)), "allocate memory");
  return memory;
}
inline void release(void* memory, void* stream) {
  static_cast<void>(ESTOC_RUNTIME(FreeAsync)(memory, static_cast<Stream>(stream)));
}

inline void synchronize() { check(ESTOC_RUNTIME(DeviceSynchronize)(), "finish a kernel"); }

inline void copy(void* to, const void* from, u64 bytes) {
  check(ESTOC_RUNTIME(Memcpy)(to, from, bytes, ESTOC_RUNTIME(MemcpyDefault)), "copy memory");
}

}  // namespace estoc::detail::target

#undef ESTOC_RUNTIME_NAME
#undef ESTOC_RUNTIME
