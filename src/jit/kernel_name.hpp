// The name of a main kernel.
#pragma once

#include <string>

#include <estoc/spec/gemm_traits.hpp>

namespace estoc::detail {

// As profilers and `explain` show it. Types, layouts and the tile are in the caller's orientation.
std::string kernel_name(const KernelSpec& spec);

}  // namespace estoc::detail
