// The part of the CUDA driver's interface that the library uses, declared here so that it builds with no toolkit.
#pragma once

#include <estoc/arch/driver_versions.hpp>
#include <estoc/arch/tensor_map.hpp>

#include "support/shared_library.hpp"

namespace estoc::detail::cuda {

using Handle = void*;  // a context, stream, library, kernel or pool

enum class DeviceAttribute {
  multiprocessors = 16,
  memory_khz = 36,
  memory_bus_bits = 37,
  l2_bytes = 38,
  major = 75,
  minor = 76,
  shared_bytes = 97,
  has_pools = 115,
};

struct LaunchAttribute {
  static constexpr int cluster = 4, dependent = 6;
  int id;
  alignas(8) u32 value[16];
};

struct LaunchConfig {
  arch::Dim3 grid, block;
  u32 shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  u32 attribute_count;
};

struct PoolProperties {
  int allocation_type = 1, handle_types = 0;  // pinned, and not exported
  int location_type = 1, device = 0;
  void* security = nullptr;
  char reserved[64] = {};
};

inline constexpr int out_of_memory = 2, not_initialized = 3;
inline constexpr int function_shared_bytes = 8, pool_release_threshold = 4, relaxed_capture = 2;
inline constexpr int pointer_memory_type = 2, pointer_device_ordinal = 9, device_memory = 2;

struct Driver {
  Driver();

  SharedLibrary library;
  [[nodiscard]] SharedLibrary::Symbol symbol(const char* name) const {
    return library.require<DeviceError>(name, "the CUDA driver is too old; install one for CUDA 12.1 or later");
  }

  int (*init)(u32) = symbol("cuInit");
  int (*get_version)(int*) = symbol("cuDriverGetVersion");
  int (*error_name)(int, const char**) = symbol("cuGetErrorName");
  int (*error_string)(int, const char**) = symbol("cuGetErrorString");
  int (*device_count)(int*) = symbol("cuDeviceGetCount");
  int (*device_get)(int*, int) = symbol("cuDeviceGet");
  int (*device_name)(char*, int, int) = symbol("cuDeviceGetName");
  int (*device_attribute)(int*, DeviceAttribute, int) = symbol("cuDeviceGetAttribute");
  int (*retain_primary_context)(Handle*, int) = symbol("cuDevicePrimaryCtxRetain");
  int (*primary_context_state)(int, u32*, int*) = symbol("cuDevicePrimaryCtxGetState");
  int (*current_context)(Handle*) = symbol("cuCtxGetCurrent");
  int (*stream_context)(Handle, Handle*) = symbol("cuStreamGetCtx");
  int (*is_capturing)(Handle, int*) = symbol("cuStreamIsCapturing");
  int (*context_device)(int*) = symbol("cuCtxGetDevice");
  int (*push_context)(Handle) = symbol("cuCtxPushCurrent_v2");
  int (*pop_context)(Handle*) = symbol("cuCtxPopCurrent_v2");
  int (*exchange_capture_mode)(int*) = symbol("cuThreadExchangeStreamCaptureMode");
  int (*load_library)(Handle*, const void*, void*, void*, u32, void*, void*, u32) = symbol("cuLibraryLoadData");
  int (*unload_library)(Handle) = symbol("cuLibraryUnload");
  int (*library_kernel)(Handle*, Handle, const char*) = symbol("cuLibraryGetKernel");
  int (*set_kernel_attribute)(int, int, Handle, int) = symbol("cuKernelSetAttribute");
  int (*kernel_function)(Handle*, Handle) = symbol("cuKernelGetFunction");
  int (*launch)(const LaunchConfig*, Handle, void**, void**) = symbol("cuLaunchKernelEx");
  int (*create_pool)(Handle*, const PoolProperties*) = symbol("cuMemPoolCreate");
  int (*set_pool_attribute)(Handle, int, void*) = symbol("cuMemPoolSetAttribute");
  int (*allocate)(void**, std::size_t, Handle, Handle) = symbol("cuMemAllocFromPoolAsync");
  int (*release)(void*, Handle) = symbol("cuMemFreeAsync");
  int (*upload)(void*, const void*, std::size_t, Handle) = symbol("cuMemcpyHtoDAsync_v2");
  int (*download)(void*, const void*, std::size_t, Handle) = symbol("cuMemcpyDtoHAsync_v2");
  int (*synchronize)(Handle) = symbol("cuStreamSynchronize");
  EncodeTiled encode_tiled = symbol("cuTensorMapEncodeTiled");
  EncodeIm2col encode_im2col = symbol("cuTensorMapEncodeIm2col");

  // Each may be null. Without them, every context counts as the whole GPU.
  int (*context_id)(Handle, u64*) = library.find("cuCtxGetId");
  int (*largest_cluster)(int*, Handle, const LaunchConfig*) = library.find("cuOccupancyMaxPotentialClusterSize");
  int (*resident_clusters)(int*, Handle, const LaunchConfig*) = library.find("cuOccupancyMaxActiveClusters");
  int (*context_resource)(Handle, SmResource*, int) = nullptr;
  int (*stream_contexts)(Handle, Handle*, Handle*) = nullptr;
  int (*context_of_green)(Handle*, Handle) = nullptr;

  [[nodiscard]] Handle context_of_thread() const;
  [[nodiscard]] Handle context_of(Handle stream) const;
  // -1 if the thread's `current` context is null, or was destroyed.
  [[nodiscard]] int device_of_thread(Handle current) const;
  // From a cubin or PTX, into the current context. Gives the status, and leaves nothing behind if it fails.
  int load_kernel(Handle* kernel, const char* image, const char* name, int shared_bytes, int device) const;

  int version = 0;  // 1000 * major + 10 * minor, of the newest CUDA that it serves
  [[nodiscard]] std::string version_name() const { return text(version / 1000, '.', version % 1000 / 10); }

  // The message is "CUDA could not " followed by `action`.
  [[noreturn]] void fail(int status, const char* action) const;
  void check(int status, const char* action) const {
    if (status != 0) fail(status, action);
  }
};

// Loads and initialises the driver at the first call. Throws if there is none, or no GPU.
const Driver& driver();

inline constexpr int global_capture = 0;
inline constexpr u32 default_stream_flags = 0, default_event_flags = 0;

// Streams, graphs and events. Only the benchmarks use them, so they are looked up apart from the rest.
struct GraphApi {
  int (*create_stream)(Handle*, u32) = driver().symbol("cuStreamCreate");
  int (*begin_capture)(Handle, int) = driver().symbol("cuStreamBeginCapture_v2");
  int (*end_capture)(Handle, Handle*) = driver().symbol("cuStreamEndCapture");
  int (*instantiate)(Handle*, Handle, u64) = driver().symbol("cuGraphInstantiateWithFlags");
  int (*launch_graph)(Handle, Handle) = driver().symbol("cuGraphLaunch");
  int (*destroy_graph)(Handle) = driver().symbol("cuGraphDestroy");
  int (*destroy_executable)(Handle) = driver().symbol("cuGraphExecDestroy");
  int (*create_event)(Handle*, u32) = driver().symbol("cuEventCreate");
  int (*record_event)(Handle, Handle) = driver().symbol("cuEventRecord");
  int (*synchronize_event)(Handle) = driver().symbol("cuEventSynchronize");
  int (*elapsed_time)(float*, Handle, Handle) = driver().symbol("cuEventElapsedTime");
  int (*destroy_event)(Handle) = driver().symbol("cuEventDestroy_v2");
};

// One-time set-up is no part of a graph, so within this scope it may go on while a stream is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { driver().exchange_capture_mode(&mode_); }

 private:
  int mode_ = relaxed_capture;
};

// The ordinal of the GPU that holds this address, or -1. It neither loads nor initialises the driver, which would
// break a later fork.
int locate_pointer(const void* pointer);

}  // namespace estoc::detail::cuda
