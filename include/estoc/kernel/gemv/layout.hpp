// The block of the GEMV kernel. Plain C++, for the host too.
#pragma once

#include <estoc/spec/kernel_spec.hpp>

namespace estoc::detail {

inline constexpr int gemv_threads = 256;

// Threads that split a dot product across warps add their accumulators through shared memory. An odd pitch has no bank
// conflicts.
ESTOC_HOST_DEVICE constexpr int gemv_shared_pitch(const KernelSpec& spec) { return spec.tile.n | 1; }

}  // namespace estoc::detail
