// Kernels that serve several configs, so that a layer needs few for all its values of M.
#pragma once

#include <estoc/kernel/geometry.hpp>

namespace estoc::detail {

inline bool is_plain_wgmma(const KernelSpec& kernel) {
  const Variant variant = kernel.variant;
  return kernel.uses_wgmma() && !variant.conv.on && !variant.listed && variant.ragged == Ragged::none;
}

// A small tile's kernel that a cluster can split K with serves as well unsplit.
inline KernelSpec with_reduce_buffer_if_free(const KernelSpec& kernel) {
  const Config& config = kernel.config;
  if (!is_plain_wgmma(kernel) || config.schedule != Schedule::cooperative || config.cluster != ClusterShape{1, 1} ||
      config.reduction != Reduction::parallel || config.tile.m * config.tile.n > most_sums_beside_stages)
    return kernel;
  KernelSpec splitting = kernel;
  splitting.config.reduction = Reduction::cluster;
  splitting.config.split_k = 4;
  return geometry_of(splitting).shared_bytes <= hopper_shared_bytes ? splitting : kernel;
}

// A large tile's kernel learns the shape of its cluster at each launch.
inline KernelSpec as_compiled(KernelSpec kernel) {
  Config& config = kernel.config;
  if (is_plain_wgmma(kernel) && config.reduction != Reduction::cluster && is_large(config.tile)) config.cluster = {};
  return kernel;
}

}  // namespace estoc::detail
