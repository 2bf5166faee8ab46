// Host only: launches and tensor maps through the CUDA runtime, for programs built with nvcc.
#pragma once

#include <estoc/arch/runtime_memory.hpp>
#include <estoc/arch/tensor_map.hpp>

namespace estoc::detail::target {

inline int multiprocessors() { return device_attribute(cudaDevAttrMultiProcessorCount); }
// Code built for an older GPU has no wait for the previous kernel in it, whichever card runs it.
inline bool can_start_early(const void* kernel) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "find a kernel built for this GPU");
  return attributes.ptxVersion >= 90;
}

template <class Function> Function tensor_map_function(const char* name) {
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault), "reach the driver");
  if (address == nullptr) raise<DeviceError>("the CUDA driver is too old for tensor maps; install 525 or later");
  return reinterpret_cast<Function>(address);
}

inline arch::TensorMap encode(const arch::TensorMapSpec& spec) {
  static const auto tiled = tensor_map_function<EncodeTiled>("cuTensorMapEncodeTiled");
  static const auto im2col = tensor_map_function<EncodeIm2col>("cuTensorMapEncodeIm2col");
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
    attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
    attributes[config.numAttrs++].val.clusterDim = {shape.cluster, 1, 1};
  }
  if (shape.dependent && can_start_early(function)) {
    attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
  }
  check(cudaLaunchKernelExC(&config, function, parameters), "launch a kernel");
}

}  // namespace estoc::detail::target
