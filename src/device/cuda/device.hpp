// NVIDIA GPUs, through the CUDA driver.
#pragma once

#include "jit/gpu.hpp"

namespace estoc::detail {

// These throw if there is no driver, or no such GPU.
Gpu& cuda_gpu(int ordinal);
int cuda_gpu_count();
std::string cuda_driver_version();
void check_nvrtc_for_driver();  // also throws if NVRTC is of a later major version
void cuda_synchronize(int ordinal, void* stream);

// The ordinal of the thread's current context, or 0 if it has none.
int current_cuda_ordinal();

}  // namespace estoc::detail
