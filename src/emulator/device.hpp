#pragma once

#include "jit/gpu.hpp"

namespace estoc::detail {

// `capability` is 80 or 90.
Gpu& emulated_gpu(int capability);

}  // namespace estoc::detail
