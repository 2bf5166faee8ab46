// Host only: launches through the HIP runtime, for programs built with HIP clang.
#pragma once

#include <estoc/arch/runtime_memory.hpp>
#include <estoc/arch/tensor_map.hpp>

namespace estoc::detail::target {

inline int multiprocessors(void* /*stream*/) { return device_attribute(hipDeviceAttributeMultiprocessorCount); }

template <class Tag> bool runs_wgmma() { return false; }

inline arch::TensorMap encode(const arch::TensorMapSpec& /*spec*/) {
  raise<DeviceError>("AMD GPUs have no tensor maps");
}

template <auto kernel> void launch(const LaunchShape& shape, void* stream, void** parameters) {
  if (shape.cluster != 1) raise<DeviceError>("AMD GPUs have no clusters, but the launch asks for ", shape.cluster);
  check(hipLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(shape.grid.x, shape.grid.y, shape.grid.z),
                        dim3(shape.block.x, shape.block.y, shape.block.z), parameters, shape.shared_bytes,
                        static_cast<Stream>(stream)),
        "launch a kernel");
}

}  // namespace estoc::detail::target
