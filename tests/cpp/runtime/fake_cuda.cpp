// The program that links this has the driver's soname, so the library finds these functions when it opens the driver.
#include "fake_cuda.hpp"

#include <cstring>
#include <mutex>

#include <estoc/arch/emulated/host.hpp>

#include "cuda/driver.hpp"
#include "emulator/global_memory.hpp"
#include "emulator/image.hpp"
#include "jit/host_compiler.hpp"

namespace estoc::test {

namespace {
std::mutex state_mutex;
}  // namespace

FakeCuda& fake_cuda() {
  static FakeCuda state;
  return state;
}

std::vector<FakeContext*>& FakeCuda::stack() {
  thread_local std::vector<FakeContext*> contexts;
  return contexts;
}

void* FakeCuda::allocate(int device, u64 bytes) {
  const std::scoped_lock lock(state_mutex);
  if (bytes > free_bytes) return nullptr;
  free_bytes -= bytes;
  auto* memory = static_cast<char*>(detail::emulated::allocate(bytes, nullptr));
  allocations[memory] = {device, bytes};
  return memory;
}

void FakeCuda::release(void* memory) {
  const std::scoped_lock lock(state_mutex);
  free_bytes += allocations.extract(static_cast<char*>(memory)).mapped().bytes;
  detail::emulated::release(memory, nullptr);
}

namespace {

using namespace detail;
using namespace detail::cuda;

constexpr int invalid_value = 1, invalid_context = 201, context_is_destroyed = 709, not_supported = 801,
              capture_unsupported = 900;

FakeCuda& state = fake_cuda();

template <class T, class Value> int give(T* to, Value value) {
  *to = value;
  return 0;
}

FakeContext* context_of(const FakeStream* stream) {
  if (stream != nullptr) return stream->context;
  return FakeCuda::stack().empty() ? nullptr : FakeCuda::stack().back();
}

int status_of(const FakeContext* context) {
  if (state.forked) return not_initialized;
  if (context == nullptr) return invalid_context;
  return context->active ? 0 : context_is_destroyed;
}

int copy_on(FakeStream* stream, void* to, const void* from, u64 bytes) {
  std::memcpy(to, from, bytes);
  return status_of(context_of(stream));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter)
extern "C" {

int cuInit(u32) { return 0; }
int cuDriverGetVersion(int* version) { return give(version, state.driver_version); }
int cuGetErrorName(int, const char**) { return invalid_value; }
int cuGetErrorString(int, const char**) { return invalid_value; }
int cuDeviceGetCount(int* count) { return give(count, 2); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDeviceGetName(char* name, int, int) { return give(name, 'F'); }
int cuDeviceGetAttribute(int* value, DeviceAttribute which, int) {
  using enum DeviceAttribute;
  const std::map<DeviceAttribute, int> values{
      {multiprocessors, 4},         {memory_khz, 1'200'000}, {major, 8}, {minor, 0}, {memory_bus_bits, 5120},
      {has_pools, state.has_pools}, {shared_bytes, 166'912}};
  return give(value, values.at(which));
}

int cuDevicePrimaryCtxRetain(FakeContext** context, int device) {
  if (!state.primary[device].active) state.primary[device].active = true;  // other threads may be reading it
  return give(context, &state.primary[device]);
}
int cuDevicePrimaryCtxGetState(int device, u32*, int* active) { return give(active, state.primary[device].active); }
int cuCtxGetCurrent(FakeContext** context) {
  return state.forked ? not_initialized : give(context, context_of(nullptr));
}
int cuCtxGetDevice(int* device) {
  const int status = status_of(context_of(nullptr));
  return status != 0 ? status : give(device, context_of(nullptr)->device);
}
int cuCtxPushCurrent_v2(FakeContext* context) {
  FakeCuda::stack().push_back(context);
  return 0;
}
int cuCtxPopCurrent_v2(FakeContext** context) {
  *context = FakeCuda::stack().back();
  FakeCuda::stack().pop_back();
  return 0;
}

int cuStreamGetCtx(FakeStream* stream, FakeContext** context) { return give(context, context_of(stream)); }
int cuStreamIsCapturing(FakeStream* stream, int* capturing) {
  return give(capturing, stream != nullptr && stream->capturing);
}
int cuThreadExchangeStreamCaptureMode(int*) { return 0; }
int cuStreamSynchronize(FakeStream* stream) {
  if (stream == nullptr || !stream->capturing) return status_of(context_of(stream));
  stream->spoiled = true;
  return capture_unsupported;
}

int cuLibraryLoadData(const void** library, const void* cubin, void*, void*, u32, void*, void*, u32) {
  const std::scoped_lock lock(state_mutex);
  ++state.libraries;
  return give(library, cubin);
}
int cuLibraryUnload(void*) { return give(&state.libraries, state.libraries - 1); }
int cuLibraryGetKernel(emulated::Entry* kernel, const char* source, const char* name) {
  if (state.load_status != 0) return state.load_status;
  const auto read_symbols = [](emulated::Entry entry) {
    const auto lock = emulated::lock_global_memory();
    emulated::image_of(entry);
  };
  return give(kernel, load_for_emulator({name, source}, arch::Target::sm80, read_symbols));
}
int cuKernelSetAttribute(int, int, void*, int) { return 0; }
int cuKernelGetFunction(void** function, void* kernel) {
  *function = kernel;
  return status_of(context_of(nullptr));
}
int cuLaunchKernelEx(const LaunchConfig* config, emulated::Entry kernel, void** parameters, void**) {
  const FakeContext* context = context_of(static_cast<FakeStream*>(config->stream));
  if (const int status = status_of(context); status != 0) return status;
  if (config->attribute_count != 0) return not_supported;  // clusters and dependent launch came with sm_90
  const std::scoped_lock lock(state_mutex);
  state.launches.push_back(context);
  emulated::run_kernel(kernel, {config->grid, config->block, 1, config->shared_bytes}, 80, parameters);
  return 0;
}

int cuMemPoolCreate(FakeContext** pool, const PoolProperties* properties) {
  return state.has_pools ? give(pool, &state.primary[properties->device]) : not_supported;
}
int cuMemPoolSetAttribute(void*, int, void*) { return 0; }
int cuMemAllocFromPoolAsync(void** memory, u64 bytes, FakeContext* pool, FakeStream* stream) {
  if (pool->device != context_of(stream)->device) return invalid_value;
  *memory = state.allocate(pool->device, bytes);
  return *memory != nullptr ? 0 : out_of_memory;
}
int cuMemFreeAsync(void* memory, FakeStream*) {
  state.release(memory);
  return 0;
}
int cuMemcpyHtoDAsync_v2(void* to, const void* from, u64 bytes, FakeStream* stream) {
  return copy_on(stream, to, from, bytes);
}
int cuMemcpyDtoHAsync_v2(void* to, const void* from, u64 bytes, FakeStream* stream) {
  return copy_on(stream, to, from, bytes);
}
int cuPointerGetAttributes(u32 count, const int* questions, int** answers, const char* pointer) {
  const std::scoped_lock lock(state_mutex);
  for (const auto& [first, allocation] : state.allocations)
    for (u32 i = 0; i < count && pointer >= first && pointer < first + allocation.bytes; ++i)
      *answers[i] = questions[i] == pointer_memory_type ? device_memory : allocation.device;
  return 0;
}
int cuTensorMapEncodeTiled() { return not_supported; }
int cuTensorMapEncodeIm2col() { return not_supported; }

// A cubin is its own source. No real NVRTC has this version, so no real GPU takes one from a cache.
int nvrtcVersion(int* major, int* minor) { return give(major, 13) + give(minor, 99); }
const char* nvrtcGetErrorString(int) { return "NVRTC_ERROR_COMPILATION"; }
int nvrtcCreateProgram(const char** program, const char* source, const char*, int, void*, void*) {
  return give(program, source);
}
int nvrtcDestroyProgram(void*) { return 0; }
int nvrtcSetFlowCallback(void*, void*, void*) { return 0; }
int nvrtcCompileProgram(void*, int, void*) { return state.compiler_fails ? 6 : 0; }
int nvrtcGetProgramLogSize(void*, std::size_t* size) { return give(size, sizeof "the log"); }
int nvrtcGetProgramLog(void*, char* log) {
  std::memcpy(log, "the log", sizeof "the log");
  return 0;
}
int nvrtcGetCUBINSize(const char* source, std::size_t* size) { return give(size, std::strlen(source) + 1); }
int nvrtcGetCUBIN(const char* source, char* cubin) {
  std::memcpy(cubin, source, std::strlen(source) + 1);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming, readability-named-parameter)

}  // namespace estoc::test
