#pragma once

#include "jit/gpu.hpp"

namespace estoc::detail {

// `capability` is 80, 90 or gfx942_capability.
Gpu& emulated_gpu(int capability);

}  // namespace estoc::detail
