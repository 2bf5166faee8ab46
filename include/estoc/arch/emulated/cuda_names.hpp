// The words of CUDA C++ that a kernel needs, for the host compiler.
#pragma once

#include <estoc/arch/emulated/machine.hpp>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __grid_constant__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
// The tag enters the variable's symbol, by which the emulator finds it.
#if defined(__clang__)  // whose AddressSanitizer would count a red zone into the symbol's size
#define __shared__ static __attribute__((used, abi_tag("estoc_shared"), no_sanitize("address")))
#else
#define __shared__ static __attribute__((used, abi_tag("estoc_shared")))
#endif

#define ESTOC_PLACE (::estoc::detail::emulated::execute(&::estoc::detail::emulated::ThreadUnit::place))
#define threadIdx (ESTOC_PLACE.thread)
#define blockIdx (ESTOC_PLACE.block)
#define blockDim (ESTOC_PLACE.block_size)
#define gridDim (ESTOC_PLACE.grid_size)

#define __syncthreads ::estoc::arch::sync_block
#define __syncwarp ::estoc::arch::sync_warp
#define __threadfence ::estoc::arch::fence_device
