// The keywords and built-in variables of CUDA C++, for the host compiler.
#pragma once

#include <estoc/arch/emulated/machine.hpp>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __grid_constant__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
// The ABI tag becomes part of the variable's symbol, which is how the emulator finds it.
#if defined(__clang__)  // whose AddressSanitizer would count a red zone into the symbol's size
#define __shared__ static __attribute__((used, abi_tag("estoc_shared"), no_sanitize("address")))
#else
#define __shared__ static __attribute__((used, abi_tag("estoc_shared")))
#endif

#define ESTOC_THREAD_INFO (::estoc::detail::emulated::execute(&::estoc::detail::emulated::ThreadUnit::thread_info))
#define threadIdx (ESTOC_THREAD_INFO.thread)
#define blockIdx (ESTOC_THREAD_INFO.block)
#define blockDim (ESTOC_THREAD_INFO.block_size)
#define gridDim (ESTOC_THREAD_INFO.grid_size)

#define __syncthreads ::estoc::arch::sync_block
#define __syncwarp ::estoc::arch::sync_warp
#define __threadfence ::estoc::arch::fence_device
