// The library declares the driver API itself. This checks those declarations against NVIDIA's header.
#include <cuda.h>

#include <cstddef>
#include <type_traits>

#include "device/cuda/driver.hpp"

using namespace estoc::detail::cuda;

static_assert(int(DeviceAttribute::multiprocessors) == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(int(DeviceAttribute::memory_khz) == CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
static_assert(int(DeviceAttribute::memory_bus_bits) == CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
static_assert(int(DeviceAttribute::l2_bytes) == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
static_assert(int(DeviceAttribute::major) == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(int(DeviceAttribute::minor) == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(int(DeviceAttribute::shared_bytes) == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
static_assert(int(DeviceAttribute::has_pools) == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);

static_assert(out_of_memory == CUDA_ERROR_OUT_OF_MEMORY && not_initialized == CUDA_ERROR_NOT_INITIALIZED);
static_assert(function_shared_bytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(pool_release_threshold == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
static_assert(relaxed_capture == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(pointer_memory_type == CU_POINTER_ATTRIBUTE_MEMORY_TYPE && device_memory == CU_MEMORYTYPE_DEVICE);
static_assert(pointer_device_ordinal == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);

static_assert(LaunchAttribute::cluster == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
static_assert(LaunchAttribute::dependent == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));

static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
static_assert(offsetof(LaunchConfig, block) == offsetof(CUlaunchConfig, blockDimX));
static_assert(offsetof(LaunchConfig, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(LaunchConfig, attributes) == offsetof(CUlaunchConfig, attrs));
static_assert(offsetof(LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));

static_assert(sizeof(PoolProperties) == sizeof(CUmemPoolProps));
static_assert(offsetof(PoolProperties, device) == offsetof(CUmemPoolProps, location.id));
static_assert(PoolProperties{}.allocation_type == CU_MEM_ALLOCATION_TYPE_PINNED);
static_assert(PoolProperties{}.location_type == CU_MEM_LOCATION_TYPE_DEVICE);

using estoc::detail::SmResource;
static_assert(sizeof(SmResource) == sizeof(CUdevResource) && SmResource::sm_type == CU_DEV_RESOURCE_TYPE_SM);
static_assert(offsetof(SmResource, count) == offsetof(CUdevResource, sm.smCount));

static_assert(sizeof(estoc::arch::TensorMap) == sizeof(CUtensorMap));

static_assert(global_capture == CU_STREAM_CAPTURE_MODE_GLOBAL);
static_assert(default_stream_flags == CU_STREAM_DEFAULT && default_event_flags == CU_EVENT_DEFAULT);

// The library's handles are void*, and its enumerations int, so only each parameter's size and kind can be compared.
template <class... Ours, class... Theirs>
constexpr bool same_parameters(int (*GraphApi::*)(Ours...), CUresult (*)(Theirs...)) {
  return ((sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>) && ...);
}
static_assert(same_parameters(&GraphApi::create_stream, cuStreamCreate));
static_assert(same_parameters(&GraphApi::begin_capture, cuStreamBeginCapture_v2));
static_assert(same_parameters(&GraphApi::end_capture, cuStreamEndCapture));
static_assert(same_parameters(&GraphApi::instantiate, cuGraphInstantiateWithFlags));
static_assert(same_parameters(&GraphApi::launch_graph, cuGraphLaunch));
static_assert(same_parameters(&GraphApi::destroy_graph, cuGraphDestroy));
static_assert(same_parameters(&GraphApi::destroy_executable, cuGraphExecDestroy));
static_assert(same_parameters(&GraphApi::create_event, cuEventCreate));
static_assert(same_parameters(&GraphApi::record_event, cuEventRecord));
static_assert(same_parameters(&GraphApi::synchronize_event, cuEventSynchronize));
static_assert(same_parameters(&GraphApi::elapsed_time, cuEventElapsedTime));
static_assert(same_parameters(&GraphApi::destroy_event, cuEventDestroy_v2));
