// Builds a kernel for the emulator with the host's C++ compiler, and loads it.
#pragma once

#include <estoc/arch/emulated/machine.hpp>

#include "jit/kernel_source.hpp"

namespace estoc::detail {

struct HostCompiler {
  std::string program;
  std::string version;  // the first line of its --version
  bool is_clang;
};

// ESTOC_CXX, else the first of c++, g++ and clang++ that runs. If there is none, the error starts with `needed_by`.
HostCompiler find_host_compiler(std::string_view needed_by);

// The first line of its --version. Throws if there is no compiler.
std::string host_compiler_version();

// `inspect` is called while the file that the kernel was loaded from still exists.
emulated::Entry load_for_emulator(const KernelSource& source, arch::Target target, void (*inspect)(emulated::Entry));

}  // namespace estoc::detail
