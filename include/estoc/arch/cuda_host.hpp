// Host only: launches and tensor maps through the CUDA runtime, for programs built with nvcc.
#pragma once

#include <estoc/arch/driver_versions.hpp>
#include <estoc/arch/instructions.hpp>
#include <estoc/arch/runtime_memory.hpp>
#include <estoc/arch/tensor_map.hpp>

namespace estoc::detail::target {

inline int driver_version() {
  static const int version = [] {
    int found = 0;
    check(cudaDriverGetVersion(&found), "reach the driver");
    return found;
  }();
  return version;
}

template <class Function> Function driver_function(const char* name, int version = 12000) {
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &address, version, cudaEnableDefault), "reach the driver");
  if (address == nullptr) raise<DeviceError>("the CUDA driver is too old for ", name, "; install 525 or later");
  return reinterpret_cast<Function>(address);
}

// Null for a stream that has the whole GPU.
inline void* green_context_of(void* stream) {
  if (driver_version() < driver_with_green_contexts) return nullptr;
  static const auto query = driver_function<int (*)(void*, void**)>("cuStreamGetGreenCtx", driver_with_green_contexts);
  void* green = nullptr;
  return query(stream, &green) == 0 ? green : nullptr;
}

inline int multiprocessors(void* stream) {
  if (void* const green = green_context_of(stream)) {
    static const auto query =
        driver_function<int (*)(void*, SmResource*, int)>("cuGreenCtxGetDevResource", driver_with_green_contexts);
    if (SmResource resource{}; query(green, &resource, SmResource::sm_type) == 0) return int(resource.count);
  }
  return device_attribute(cudaDevAttrMultiProcessorCount);
}

// Code built for a GPU before sm_90 has no griddepcontrol.wait, whichever GPU runs it. And older drivers cannot capture
// a dependent launch into a graph.
inline bool supports_dependent_launch(const void* kernel, Stream stream) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "find a kernel built for this GPU");
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  if (driver_version() < driver_with_dependent_graph_edges)
    check(cudaStreamIsCapturing(stream, &capture), "use the stream");
  return attributes.ptxVersion >= 90 && capture == cudaStreamCaptureStatusNone;
}

// A program may hold code for several targets. This kernel's launch bound tells the host whether the code that the
// current GPU runs has wgmma.
template <class Tag> __global__ void __launch_bounds__(arch::has_wgmma ? 64 : 32) wgmma_probe() {}

// `Tag` gives each caller its own probe, since a program's sources may be built for different GPUs.
template <class Tag> bool runs_wgmma() {
  thread_local int known_device = -1;
  thread_local bool answer = false;
  int device = 0;
  check(cudaGetDevice(&device), "find a GPU");
  if (device == known_device) return answer;
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, wgmma_probe<Tag>), "find a kernel built for this GPU");
  known_device = device;
  return answer = attributes.maxThreadsPerBlock == 64;
}

// Checks before the launch, since a failed launch would invalidate a graph capture and would not name the cause.
inline void check_cluster(const void* kernel, const cudaLaunchConfig_t& config, u32 blocks) {
  if (green_context_of(config.stream) == nullptr) return;
  int max_blocks = 0;
  check(cudaOccupancyMaxPotentialClusterSize(&max_blocks, kernel, &config), "find the largest cluster");
  if (int(blocks) > max_blocks)
    raise<DeviceError>("the launch asks for a cluster of ", blocks, " blocks, but the stream's green context can run ",
                       max_blocks, " together; use a smaller cluster");
}

inline arch::TensorMap encode(const arch::TensorMapSpec& spec) {
  static const auto tiled = driver_function<EncodeTiled>("cuTensorMapEncodeTiled");
  static const auto im2col = driver_function<EncodeIm2col>("cuTensorMapEncodeIm2col");
  return encode_tensor_map(tiled, im2col, spec);
}

template <auto kernel> void launch(const LaunchShape& shape, void* stream, void** parameters) {
  const void* function = reinterpret_cast<const void*>(kernel);
  if (shape.shared_bytes > 48 * 1024)
    check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, int(shape.shared_bytes)),
          "give a kernel that much shared memory");
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config{dim3(shape.grid.x, shape.grid.y, shape.grid.z),
                            dim3(shape.block.x, shape.block.y, shape.block.z),
                            shape.shared_bytes,
                            static_cast<cudaStream_t>(stream),
                            attributes,
                            0};
  if (shape.cluster != 1) {
    check_cluster(function, config, shape.cluster);
    attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
    attributes[config.numAttrs++].val.clusterDim = {shape.cluster, 1, 1};
  }
  if (shape.dependent && supports_dependent_launch(function, config.stream)) {
    attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
  }
  check(cudaLaunchKernelExC(&config, function, parameters), "launch a kernel");
}

}  // namespace estoc::detail::target
