// From a Config and the types to everything that the kernel and its launch must agree on. Plain C++, for host too.
#pragma once

#include <estoc/core/config.hpp>
#include <estoc/epilogue/strip_shape.hpp>

namespace estoc::detail {

inline constexpr int hopper_shared_bytes = 232448;
inline constexpr int hopper_half_shared_bytes =
    (hopper_shared_bytes - 1024) / 2;   // each block has a KiB for the system
inline constexpr int stage_depth = 64;  // 128 bytes of K

// Everything that a product's kernel is compiled for, but the epilogue.
struct KernelSpec {
  Config config;
  DType input, output;
  Layout a, b, d;
  bool aligned_output;
  bool light_epilogue;  // it leaves enough registers to hold a finished tile beside the next one's sums
  bool operator==(const KernelSpec&) const = default;
};

// wgmma's rows come in 64s and its columns in 8s, so a small M goes on the columns. A column-major result is also
// computed as the transposed product where the tile allows, since its strips then leave in whole lines.
ESTOC_HOST_DEVICE constexpr bool swaps_operands(const KernelSpec& spec) {
  return spec.config.tile.m % 64 != 0 || (spec.d == Layout::column_major && spec.config.tile.n % 128 == 0);
}

// The product as the kernel computes it. From here on, rows and columns are the kernel's.
struct Geometry {
  int rows, columns;
  ClusterShape cluster;
  arch::Major a_major, b_major;
  bool hopper, pingpong;
  int consumer_warps, tile_warps;  // those that multiply, and those that share one tile
  int threads;
  int accumulators;                            // for each thread
  int producer_registers, consumer_registers;  // 0 when none change hands
  bool defer_stores;                           // a tile's strips leave during the next tile's main loop
  StripShape strip;
  int stages, stage_bytes;
  int strip_offset, barrier_offset, shared_bytes;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int cluster_blocks() const { return cluster.m * cluster.n; }
};

ESTOC_HOST_DEVICE constexpr void lay_out_warp_specialized(Geometry& g, int stages, bool light_epilogue) {
  const int consumers = g.pingpong || g.rows % 128 == 0 ? 2 : 1;
  g.consumer_warps = 4 * consumers;
  g.tile_warps = g.pingpong ? 4 : g.consumer_warps;
  g.strip.slabs = g.rows / (16 * g.tile_warps);
  g.strip.slab_pitch = 64;
  g.strip.columns = g.columns;
  g.accumulators = g.strip.slabs * g.columns / 2;

  // Large tiles need the producer's registers, and only a whole warpgroup can give them up.
  const bool rebalance = consumers > 1 && g.accumulators > 64;
  g.threads = 128 * consumers + (rebalance ? 128 : 32);
  g.producer_registers = !rebalance ? 0 : g.accumulators < 128 ? 40 : 24;
  g.consumer_registers = !rebalance ? 0 : g.accumulators < 128 ? 232 : 240;
  g.defer_stores = light_epilogue && !g.pingpong && size_of(g.strip.type) == 2 && g.accumulators <= 128;

  // A second strip buffer is worth less than a stage when stages are few.
  constexpr int barrier_bytes = 512, most_stages = 12;
  const int room = hopper_shared_bytes - barrier_bytes, buffer_bytes = g.consumer_warps * g.strip.bytes();
  const int with_one = (room - buffer_bytes) / g.stage_bytes, with_two = (room - 2 * buffer_bytes) / g.stage_bytes;
  // Narrow stages leave half the memory for the next kernel, which can then start early.
  const int in_half = (hopper_half_shared_bytes - barrier_bytes - 2 * buffer_bytes) / g.stage_bytes;
  g.stages = stages != 0 ? stages : lesser(in_half >= 10 ? in_half : with_two < 5 ? with_one : with_two, most_stages);
  g.strip.buffers = g.stages <= with_two ? 2 : 1;
  g.strip_offset = g.stages * g.stage_bytes;
  g.barrier_offset = g.strip_offset + g.strip.buffers * buffer_bytes;
  g.shared_bytes = g.barrier_offset + barrier_bytes;
}

ESTOC_HOST_DEVICE constexpr void lay_out_multistage(Geometry& g, int stages) {
  const int warps_down = g.rows == 256 ? 4 : 2, warps_across = g.columns == 256 ? 4 : 2;
  g.consumer_warps = g.tile_warps = warps_down * warps_across;
  g.threads = 32 * g.tile_warps;
  g.strip.slabs = g.rows / warps_down / 16;
  g.strip.slab_pitch = 16;
  g.strip.columns = g.columns / warps_across;
  g.strip.buffers = 1;
  g.accumulators = g.strip.slabs * g.strip.columns / 2;
  g.stages = stages != 0 ? stages : 3;
  g.strip_offset = 0;  // strips reuse the stages
  g.shared_bytes = g.stages * g.stage_bytes;
}

// For a spec whose tile, cluster and schedule are set.
ESTOC_HOST_DEVICE constexpr Geometry geometry_of(const KernelSpec& spec) {
  const Config& config = spec.config;
  const arch::Major a_major = spec.a == Layout::row_major ? arch::Major::k : arch::Major::mn;
  const arch::Major b_major = spec.b == Layout::column_major ? arch::Major::k : arch::Major::mn;
  const bool swap = swaps_operands(spec);

  Geometry g{};
  g.rows = swap ? config.tile.n : config.tile.m;
  g.columns = swap ? config.tile.m : config.tile.n;
  g.cluster = swap ? ClusterShape{config.cluster.n, config.cluster.m} : config.cluster;
  g.a_major = swap ? b_major : a_major;
  g.b_major = swap ? a_major : b_major;
  g.hopper = config.schedule != Schedule::multistage;
  g.pingpong = config.schedule == Schedule::pingpong;
  g.stage_bytes = (g.rows + g.columns) * 128;
  g.strip.type = spec.output;
  g.strip.layout = swap ? transposed(spec.d) : spec.d;
  g.strip.path = !spec.aligned_output ? StorePath::elements : g.hopper ? StorePath::tma : StorePath::vectors;
  g.strip.has_stmatrix = g.hopper;
  if (g.hopper)
    lay_out_warp_specialized(g, config.stages, spec.light_epilogue);
  else
    lay_out_multistage(g, config.stages);
  return g;
}

}  // namespace estoc::detail
