// Host only: why no kernel can be built for a spec.
#pragma once

#include <estoc/kernel/geometry.hpp>

namespace estoc::detail {

// Not constexpr on purpose: in a constant expression the compiler stops at the call, and quotes the line with the
// reason.
inline const char* config_is_refused(const char* reason) { return reason; }

constexpr bool is_one_of(int value, int a, int b, int c) { return value == a || value == b || value == c; }

constexpr const char* warp_specialized_refusal(const KernelSpec& spec) {
  const TileShape tile = spec.config.tile;
  const ClusterShape cluster = spec.config.cluster;
  if (tile.m % 8 != 0 || tile.n % 8 != 0 || (tile.m % 64 != 0 && tile.n % 64 != 0))
    return config_is_refused("one side of the tile must be a multiple of 64 and the other of 8");
  if (spec.a == Layout::column_major && tile.m % 64 != 0)
    return config_is_refused("a column-major A needs a tile M that is a multiple of 64");
  if (spec.b == Layout::row_major && tile.n % 64 != 0)
    return config_is_refused("a row-major B needs a tile N that is a multiple of 64");
  if (!is_one_of(cluster.m, 1, 2, 4) || !is_one_of(cluster.n, 1, 2, 4) || cluster.m * cluster.n > 8)
    return config_is_refused("each side of the cluster must be 1, 2 or 4, with at most 8 blocks in all");
  if (tile.m % (8 * cluster.n) != 0 || tile.n % (8 * cluster.m) != 0)
    return config_is_refused("tile M must be a multiple of 8 * cluster N, and tile N of 8 * cluster M");
  if (geometry_of(spec).accumulators > 208)
    return config_is_refused("the sums need over 208 registers a thread; use a smaller tile, or cooperative");
  return nullptr;
}

constexpr const char* multistage_refusal(const Config& config) {
  const TileShape tile = config.tile;
  if (!is_one_of(tile.m, 64, 128, 256) || !is_one_of(tile.n, 64, 128, 256) || tile.m * tile.n > 128 * 256)
    return config_is_refused("each side of a multistage tile must be 64, 128 or 256, and not both 256");
  if (config.cluster.m != 1 || config.cluster.n != 1)
    return config_is_refused("the multistage schedule has no clusters; use (1, 1)");
  return nullptr;
}

// Null if the spec is accepted.
constexpr const char* refusal(const KernelSpec& spec, int shared_limit) {
  const Config& config = spec.config;
  if (size_of(spec.input) != 2) return config_is_refused("the GPU kernels take f16 or bf16 inputs");
  if (spec.output == DType::f64) return config_is_refused("the GPU kernels write f16, bf16 or f32");
  if (config.tile.m < 8 || config.tile.m > 256 || config.tile.n < 8 || config.tile.n > 256)
    return config_is_refused("tile M and N must lie between 8 and 256");
  if (config.tile.k != stage_depth) return config_is_refused("a stage holds 128 bytes of K, so tile K must be 64");
  if (config.stages != 0 && (config.stages < 2 || config.stages > 30))
    return config_is_refused("stages must lie between 2 and 30");
  const char* reason =
      config.schedule == Schedule::multistage ? multistage_refusal(config) : warp_specialized_refusal(spec);
  if (reason != nullptr) return reason;
  if (geometry_of(spec).shared_bytes > shared_limit)
    return config_is_refused("it needs more shared memory than a block has; use fewer stages or a smaller tile");
  return nullptr;
}

}  // namespace estoc::detail
