// The block of the depthwise kernel. Plain C++, for the host too.
#pragma once

#include <estoc/spec/kernel_spec.hpp>

namespace estoc::detail {

inline constexpr int depthwise_threads = 128;

// In wgrad a thread accumulates every tap of its channels, and the block adds those through shared memory. An odd pitch
// has no bank conflicts.
ESTOC_HOST_DEVICE constexpr int depthwise_shared_pitch(const KernelSpec& spec) {
  return spec.conv.pass == ConvPass::wgrad ? spec.conv.stencil.h.taps * spec.conv.stencil.w.taps * spec.alignment | 1
                                           : 0;
}

}  // namespace estoc::detail
