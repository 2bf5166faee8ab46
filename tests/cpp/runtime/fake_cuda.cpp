// The program that links this has the driver's soname, so the library finds these functions when it opens the driver.
#include "fake_cuda.hpp"

#include <cstring>
#include <deque>
#include <mutex>
#include <span>
#include <utility>

#include <estoc/arch/emulated/host.hpp>

#include "device/cuda/driver.hpp"
#include "device/emulator/global_memory.hpp"
#include "device/emulator/image.hpp"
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
              capture_unsupported = 900, jit_disabled = 223, invalid_cluster_size = 912;

constexpr int known_archs[] = {80, 90, 100, 120};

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

bool is_green(const FakeContext* context) { return context->green_multiprocessors != 0; }

LaunchShape shape_of(const LaunchConfig& config) {
  LaunchShape shape{config.grid, config.block, 1, config.shared_bytes};
  for (const LaunchAttribute& attribute : std::span(config.attributes, config.attribute_count)) {
    if (attribute.id == LaunchAttribute::cluster) shape.cluster = attribute.value[0];
    if (attribute.id == LaunchAttribute::dependent) shape.dependent = attribute.value[0] != 0;
  }
  return shape;
}

int copy_on(FakeStream* stream, void* to, const void* from, u64 bytes) {
  std::memcpy(to, from, bytes);
  return status_of(context_of(stream));
}

int create_graph_object(void** handle) {
  ++state.graph_objects;
  return give(handle, &state) + status_of(context_of(nullptr));
}

int destroy_graph_object(const void* handle) {
  --state.graph_objects;
  return handle == &state ? 0 : invalid_value;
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
  const std::map<DeviceAttribute, int> values{{multiprocessors, state.multiprocessors},
                                              {memory_khz, state.memory_khz},
                                              {major, state.capability / 10},
                                              {minor, state.capability % 10},
                                              {memory_bus_bits, 5120},
                                              {l2_bytes, 50 << 20},
                                              {has_pools, state.has_pools},
                                              {shared_bytes, state.capability == 90 ? 232'448 : 166'912}};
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

int cuCtxGetId(FakeContext* context, u64* id) { return give(id, context->id) + status_of(context); }
int cuCtxFromGreenCtx(FakeContext** context, FakeContext* green) { return give(context, green); }
int cuCtxGetDevResource(FakeContext* context, SmResource* resource, int) {
  return give(&resource->count, is_green(context) ? context->green_multiprocessors : state.multiprocessors);
}
int cuOccupancyMaxPotentialClusterSize(int* blocks, void*, const LaunchConfig* config) {
  return give(blocks, context_of(static_cast<FakeStream*>(config->stream))->largest_cluster);
}
int cuOccupancyMaxActiveClusters(int* clusters, void*, const LaunchConfig* config) {
  const FakeContext* context = context_of(static_cast<FakeStream*>(config->stream));
  return give(clusters,
              (is_green(context) ? context->green_multiprocessors : state.multiprocessors) / shape_of(*config).cluster);
}

int cuStreamGetCtx(FakeStream* stream, FakeContext** context) {
  return is_green(context_of(stream)) && state.driver_version < 13000 ? not_supported
                                                                      : give(context, context_of(stream));
}
int cuStreamGetCtx_v2(FakeStream* stream, FakeContext** context, FakeContext** green) {
  FakeContext* const own = context_of(stream);
  return give(context, is_green(own) ? &state.primary[own->device] : own) + give(green, is_green(own) ? own : nullptr);
}
int cuStreamIsCapturing(FakeStream* stream, int* capturing) {
  return give(capturing, stream != nullptr && stream->capturing);
}
int cuThreadExchangeStreamCaptureMode(int*) { return 0; }
int cuStreamSynchronize(FakeStream* stream) {
  if (stream == nullptr || !stream->capturing) return status_of(context_of(stream));
  stream->spoiled = true;
  return capture_unsupported;
}

// Captured work runs at once, and a graph's launch only counts.
int cuStreamCreate(FakeStream** stream, u32) {
  static std::deque<FakeStream> streams;
  return give(stream, &streams.emplace_back(FakeStream{context_of(nullptr)})) + status_of(context_of(nullptr));
}
int cuStreamBeginCapture_v2(FakeStream* stream, int) {
  return stream == nullptr || std::exchange(stream->capturing, true) ? capture_unsupported : 0;
}
int cuStreamEndCapture(FakeStream* stream, void** graph) {
  stream->capturing = false;
  return std::exchange(stream->spoiled, false) ? capture_unsupported : create_graph_object(graph);
}
int cuGraphInstantiateWithFlags(void** executable, void* graph, u64) {
  return graph != nullptr ? create_graph_object(executable) : invalid_value;
}
int cuGraphLaunch(void*, FakeStream*) { return give(&state.graph_launches, state.graph_launches + 1); }
int cuGraphDestroy(void* graph) { return destroy_graph_object(graph); }
int cuGraphExecDestroy(void* executable) { return destroy_graph_object(executable); }
int cuEventCreate(void** event, u32) { return create_graph_object(event); }
int cuEventRecord(void*, FakeStream*) { return 0; }
int cuEventSynchronize(void*) { return 0; }
int cuEventElapsedTime(float* milliseconds, void*, void*) { return give(milliseconds, 0.25F); }
int cuEventDestroy_v2(void* event) { return destroy_graph_object(event); }

int cuLibraryLoadData(const void** library, const void* cubin, void*, void*, u32, void*, void*, u32) {
  const std::scoped_lock lock(state_mutex);
  ++state.libraries;
  return give(library, cubin);
}
int cuLibraryUnload(void*) { return give(&state.libraries, state.libraries - 1); }
int cuLibraryGetKernel(emulated::Entry* kernel, const char* source, const char* name) {
  if (state.load_status != 0) return state.load_status;
  if (std::string_view(source).starts_with(".version"))
    return state.compiles_ptx ? give(kernel, [](const emulated::Machine*, void* const*) {}) : jit_disabled;
  const auto read_symbols = [](emulated::Entry entry) {
    const auto lock = emulated::lock_global_memory();
    emulated::image_of(entry);
  };
  return give(kernel,
              load_for_emulator({name, source}, state.capability >= 90 ? arch::Target::sm90 : arch::Target::sm80,
                                read_symbols));
}
int cuKernelSetAttribute(int, int, void*, int) { return 0; }
int cuKernelGetFunction(void** function, void* kernel) {
  *function = kernel;
  return status_of(context_of(nullptr));
}
int cuLaunchKernelEx(const LaunchConfig* config, emulated::Entry kernel, void** parameters, void**) {
  const FakeContext* context = context_of(static_cast<FakeStream*>(config->stream));
  if (const int status = status_of(context); status != 0) return status;
  const LaunchShape shape = shape_of(*config);
  const auto* stream = static_cast<FakeStream*>(config->stream);
  if (config->attribute_count != 0 && state.capability < 90) return not_supported;
  if (int(shape.cluster) > context->largest_cluster ||
      (is_green(context) && int(shape.cluster) > context->green_multiprocessors))
    return invalid_cluster_size;
  if (shape.dependent && stream != nullptr && stream->capturing && state.driver_version < 12030)
    return capture_unsupported;
  const std::scoped_lock lock(state_mutex);
  state.launches.push_back(context);
  state.shapes.push_back(shape);
  emulated::run_kernel(kernel, shape, state.capability >= 90 ? arch::Target::sm90 : arch::Target::sm80, parameters);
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
int cuTensorMapEncodeTiled(arch::TensorMap* map, int type, u32 rank, const void* data, const u64* extents,
                           const u64* strides, const u32* box, const u32*, int, int swizzle, int, int) {
  arch::TensorMapSpec spec{.data = data,
                           .element_bytes = type == 4 ? 8 : 1 << type,
                           .rank = int(rank),
                           .extents = {},
                           .byte_strides = {},
                           .box = {},
                           .swizzle = arch::Swizzle(swizzle == 0 ? 0 : 16 << swizzle)};
  for (u32 i = 0; i < rank; ++i) {
    spec.extents[i] = extents[i];
    spec.box[i] = box[i];
    if (i > 0) spec.byte_strides[i - 1] = strides[i - 1];
  }
  *map = emulated::encode(spec);
  return 0;
}
int cuTensorMapEncodeIm2col() { return not_supported; }

// A cubin is its own source. No real NVRTC has this version, so no real GPU takes one from a cache.
int nvrtcVersion(int* major, int* minor) { return give(major, 13) + give(minor, 99); }
const char* nvrtcGetErrorString(int) { return "NVRTC_ERROR_COMPILATION"; }
int nvrtcCreateProgram(const char** program, const char* source, const char*, int, void*, void*) {
  return give(program, source);
}
int nvrtcDestroyProgram(void*) { return 0; }
int nvrtcSetFlowCallback(void*, void*, void*) { return 0; }
int nvrtcGetNumSupportedArchs(int* count) { return give(count, int(std::size(known_archs))); }
int nvrtcGetSupportedArchs(int* archs) {
  std::ranges::copy(known_archs, archs);
  return 0;
}
int nvrtcCompileProgram(void*, int count, const char** options) {
  const std::scoped_lock lock(state_mutex);
  for (const std::string_view option : std::span(options, count))
    if (option.starts_with("-arch=")) state.arch = option.substr(6);
  return state.compiler_fails ? 6 : 0;
}
int nvrtcGetProgramLogSize(void*, std::size_t* size) { return give(size, sizeof "the log"); }
int nvrtcGetProgramLog(void*, char* log) {
  std::memcpy(log, "the log", sizeof "the log");
  return 0;
}
int nvrtcGetPTXSize(const char* source, std::size_t* size) { return give(size, std::strlen(source) + 1); }
int nvrtcGetCUBINSize(const char* source, std::size_t* size) {
  const std::scoped_lock lock(state_mutex);
  return give(size, state.arch.starts_with("sm_") ? std::strlen(source) + 1 : 0);
}
int nvrtcGetCUBIN(const char* source, char* cubin) {
  std::memcpy(cubin, source, std::strlen(source) + 1);
  return 0;
}
int nvrtcGetPTX(const char* source, char* ptx) { return nvrtcGetCUBIN(source, ptx); }
}
// NOLINTEND(readability-identifier-naming, readability-named-parameter)

}  // namespace estoc::test
