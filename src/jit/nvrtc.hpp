// NVRTC, loaded at first use. It needs no GPU and no driver.
#pragma once

#include "jit/kernel_source.hpp"
#include "jit/nvrtc_search.hpp"

namespace estoc::detail {

// Such as "13.0". Throws if there is no NVRTC.
std::string nvrtc_version();

struct Compilation {
  std::string cubin;  // or PTX, for a GPU of a later major version than NVRTC knows
  std::string log;    // with ptxas's report of registers and spills
};

// `capability` is 10 * major + minor.
Compilation compile_cubin(const KernelSource& source, int capability);
std::string cached_cubin(const KernelSource& source, int capability);
bool has_cached_cubin(const KernelSource& source, int capability);

}  // namespace estoc::detail
