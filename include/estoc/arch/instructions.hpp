// The GPU's instructions: inline PTX, AMD's builtins, or calls into the emulator. Nothing above arch/ knows which.
#pragma once

#if defined(__CUDACC__)
#include <estoc/arch/sm80.hpp>
#include <estoc/arch/sm90.hpp>
#include <estoc/arch/wgmma.hpp>
#elif defined(__HIP__)
#include <estoc/arch/gfx9.hpp>
#include <estoc/arch/mfma.hpp>
#include <estoc/arch/nvidia_only.hpp>
#elif defined(ESTOC_EMULATED)
#include <estoc/arch/emulated/cuda_names.hpp>
#include <estoc/arch/emulated/pointer_checks.hpp>
#include <estoc/arch/emulated/sm80.hpp>
#include <estoc/arch/emulated/sm90.hpp>
#else
#error "estoc's kernels need nvcc, HIP clang or the emulator: link the CMake target estoc::emulator"
#endif

#include <estoc/arch/pairs.hpp>

namespace estoc::arch {

// These two assume a one-dimensional block.
ESTOC_DEVICE u32 lane_index() { return threadIdx.x % warp_size; }

// The shuffle tells the compiler that all lanes agree, which keeps descriptors in uniform registers.
ESTOC_DEVICE u32 warp_index() { return shuffle(threadIdx.x / warp_size, 0); }

// wgmma with the number of accumulators as an explicit template argument.
template <class T, Major a_major, Major b_major, int count>
ESTOC_DEVICE void wgmma(detail::Conditional<true, float[count], void>& d, u64 a_descriptor, u64 b_descriptor,
                        bool accumulate) {
  wgmma<T, a_major, b_major, T>(d, a_descriptor, b_descriptor, accumulate);
}

ESTOC_DEVICE void sync_cluster() {
  cluster_arrive();
  cluster_wait();
}

}  // namespace estoc::arch

namespace estoc::detail {

// Whether every GPU that can run this build of a kernel has wgmma. An emulated build may also run as sm_80.
#if defined(__CUDACC__)
inline constexpr bool always_has_wgmma = arch::has_wgmma;
#else
inline constexpr bool always_has_wgmma = false;
#endif

}  // namespace estoc::detail
