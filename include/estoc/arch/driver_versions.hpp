// Host only: the CUDA driver's features that are newer than 12.1, for both the library and the templates.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc::detail {

// The first version with each feature, as 1000 * major + 10 * minor.
inline constexpr int driver_with_dependent_graph_edges = 12030;
inline constexpr int driver_with_green_contexts = 12040;
inline constexpr int driver_with_green_streams = 12050;

// A CUdevResource of the type CU_DEV_RESOURCE_TYPE_SM: the SMs that a context may use.
struct alignas(8) SmResource {
  static constexpr int sm_type = 1;
  int type;
  char internal[92];
  u32 count;
  char reserved[44];
};

}  // namespace estoc::detail
