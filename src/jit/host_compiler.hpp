// Builds a kernel for the emulator with the host's C++ compiler, and loads it.
#pragma once

#include <estoc/arch/emulated/machine.hpp>

#include "jit/kernel_source.hpp"

namespace estoc::detail {

// The first line of its --version. Throws if there is no compiler.
std::string host_compiler_version();

// `inspect` is called while the file that the kernel was loaded from still exists.
emulated::Entry load_for_emulator(const KernelSource& source, arch::Target target, void (*inspect)(emulated::Entry));

}  // namespace estoc::detail
