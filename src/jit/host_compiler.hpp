// Builds a kernel for the emulator with the host's C++ compiler, and loads it.
#pragma once

#include <estoc/arch/emulated/machine.hpp>

#include "jit/kernel_source.hpp"

namespace estoc::detail {

// The first line of its --version. Throws if there is no compiler.
std::string host_compiler_version();

emulated::Entry load_for_emulator(const KernelSource& source);

}  // namespace estoc::detail
