// Where a thread is in its warp.
#pragma once

#include <estoc_compat/tags.hpp>

#include <estoc/arch/instructions.hpp>

namespace cutlass::arch {

ESTOC_DEVICE int LaneId() {
  return int((threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % estoc::arch::warp_size);
}

}  // namespace cutlass::arch
