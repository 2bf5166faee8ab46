// Compiled kernels on disk, shared by all processes of a user.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "jit/kernel_source.hpp"

namespace estoc::detail {

// ESTOC_CACHE_DIR, else the user's cache folder. Empty if there is neither.
std::filesystem::path cache_directory();
// Past this size, the least recently used kernels are deleted.
int cache_limit_mib();

// The stored binary for this source under this `toolchain` (compiler, version and options), else what `compile` gives.
// A cache that is damaged, full, read-only or open to other users costs a compilation and nothing else.
std::string cached_binary(const KernelSource& source, const std::string& toolchain,
                          const std::function<std::string()>& compile);

bool can_use_cache();
// For compiling ahead of time, so it throws if the folder cannot be used.
bool has_cached_binary(const KernelSource& source, const std::string& toolchain);

}  // namespace estoc::detail
