// Host only: what a launch plan depends on in a GPU.
#pragma once

#include <algorithm>
#include <array>

#include <estoc/core/base.hpp>

namespace estoc::detail {

// A cluster must fit in one GPC of up to 18 SMs, so clusters of over two blocks leave some SMs unused.
inline constexpr std::array<int, 8> h100_cluster_multiprocessors{132, 132, 117, 120, 102, 102, 102, 120};

struct DeviceLimits {
  int multiprocessors;
  int shared_bytes;  // that one block can have
  i64 l2_bytes = 50 << 20;
  // Of a whole GPU of this model, the SMs that clusters of 1 to 8 blocks can use.
  std::array<int, 8> cluster_multiprocessors = h100_cluster_multiprocessors;
  double bytes_per_cycle = 1700;  // of device memory, at its peak and at the boost clock

  // With one block on each SM.
  [[nodiscard]] int resident_blocks(int cluster_blocks) const {
    const int usable = multiprocessors * cluster_multiprocessors[cluster_blocks - 1] / cluster_multiprocessors[0];
    return std::max(usable / cluster_blocks, 1) * cluster_blocks;
  }
};

}  // namespace estoc::detail
