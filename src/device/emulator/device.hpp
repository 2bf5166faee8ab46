// The emulator as a Gpu.
#pragma once

#include "jit/gpu.hpp"

namespace estoc::detail {

// `target` is sm80, sm90 or gfx942.
Gpu& emulated_gpu(arch::Target target);

}  // namespace estoc::detail
