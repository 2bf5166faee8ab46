// The keywords and built-in variables of CUDA C++, under HIP clang.
#pragma once

#include <estoc/arch/types.hpp>

#if defined(__CLANG_HIP_RUNTIME_WRAPPER_INCLUDED__)
#include <hip/hip_runtime.h>
#else  // -nogpuinc: device code alone, which needs no ROCm and compiles much faster
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __forceinline__ __attribute__((always_inline)) inline
#define ESTOC_MAX_THREADS(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#define __launch_bounds__(...) ESTOC_MAX_THREADS(__VA_ARGS__, 0)

#define ESTOC_DIM3(of) (::estoc::arch::Dim3{of(x), of(y), of(z)})
#define ESTOC_THREAD(axis) __builtin_amdgcn_workitem_id_##axis()
#define ESTOC_BLOCK(axis) __builtin_amdgcn_workgroup_id_##axis()
#define ESTOC_THREADS(axis) __builtin_amdgcn_workgroup_size_##axis()
#define ESTOC_BLOCKS(axis) (__builtin_amdgcn_grid_size_##axis() / ESTOC_THREADS(axis))
#define threadIdx ESTOC_DIM3(ESTOC_THREAD)
#define blockIdx ESTOC_DIM3(ESTOC_BLOCK)
#define blockDim ESTOC_DIM3(ESTOC_THREADS)
#define gridDim ESTOC_DIM3(ESTOC_BLOCKS)

#define __syncthreads ::estoc::arch::sync_block
#define __threadfence ::estoc::arch::fence_device
#endif

#define __syncwarp ::estoc::arch::sync_warp
#define __grid_constant__
