// From a Config and the types to everything that the kernel and its launch must agree on. Plain C++, for host too.
#pragma once

#include <estoc/epilogue/staging_shape.hpp>
#include <estoc/epilogue/subtile_shape.hpp>
#include <estoc/kernel/warp_layout.hpp>
#include <estoc/operand/windows.hpp>
#include <estoc/scheduler/tile_order.hpp>

namespace estoc::detail {

inline constexpr int hopper_shared_bytes = 232448;
// Each block has a KiB for the system.
inline constexpr int hopper_half_shared_bytes = (hopper_shared_bytes - 1024) / 2;

// One on each multiprocessor. A cluster must fit one GPC of up to 18 of them, so those of more than two strand some.
ESTOC_HOST_DEVICE constexpr int blocks_at_once(int cluster_blocks, int multiprocessors) {
  const int of_132 = cluster_blocks <= 2 ? 132 : cluster_blocks % 4 == 0 ? 120 : cluster_blocks == 3 ? 117 : 102;
  const int usable = multiprocessors * of_132 / 132;
  return greater(usable / cluster_blocks, 1) * cluster_blocks;
}

// The product as the kernel computes it. From here on, rows and columns are the kernel's.
struct Geometry {
  Schedule schedule;
  Inputs inputs;
  DType output;
  int rows, columns, depth;
  ClusterShape cluster;
  arch::Major a_major, b_major;
  int threads, tile_warps;  // the latter share one tile
  int accumulators;         // registers of each thread
  int stages, stage_bytes, shared_bytes;
  bool promoted;
  BlockScaling row_scales, column_scales;
  bool gated, ragged_rows, ragged_columns, ragged_k;
  bool stream_k;
  ConvVariant conv;

  // With wgmma.
  bool hopper, pingpong;
  int consumer_warps;
  int producer_registers, consumer_registers;  // 0 when none change hands
  bool spare_registers;                        // for a whole tile of 16-bit values
  bool defer_stores;                           // a tile's subtiles leave during the next tile's main loop
  SubtileShape subtile;
  int subtile_offset, barrier_offset;
  ClusterReduceBuffer reduce_buffer;
  bool fetches_ahead;  // of the previous kernel's end
  bool may_stream;     // an operand that is read once
  bool staggers;       // the two consumers of the last tile

  // Without.
  int alignment;
  Addressing addressing;
  bool serial;
  WarpLayout warps;
  StagingShape staging;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int result_columns() const { return gated ? columns / 2 : columns; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int cluster_blocks() const { return cluster.m * cluster.n; }
  // That run at once, if they are persistent.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int resident_clusters(int multiprocessors) const {
    if (!hopper) return multiprocessors * (threads <= 128 ? 2 : 1);
    return blocks_at_once(cluster_blocks(), multiprocessors) / cluster_blocks();
  }
};

// Large tiles are bound by the tensor cores and by L2, and so gain from a cluster that shares their loads.
ESTOC_HOST_DEVICE constexpr bool is_large(TileShape tile) { return tile.m * i64(tile.n) > 64 * 128; }

// A small tile's sums travel sooner if they need not wait for the stages.
inline constexpr int most_sums_beside_stages = 64 * 64;

ESTOC_HOST_DEVICE constexpr ClusterReduceBuffer reduce_buffer_for(const Geometry& g, int most_slices) {
  int most_warps = 0;
  for (int slices = 2; slices <= most_slices; ++slices)
    most_warps = greater(most_warps, ceil_div(g.tile_warps, slices) * (slices - 1));
  const int sums = g.rows * g.columns;
  return {g.tile_warps, most_warps * sums / g.tile_warps * 4, 0, 0, sums > most_sums_beside_stages};
}

ESTOC_HOST_DEVICE constexpr void lay_out_warp_specialized(Geometry& g, const KernelSpec& spec) {
  const int stages = spec.config.stages;
  const bool plain = spec.variant == Variant{.conv = g.conv} && !g.conv.scatters();
  const int consumers = g.pingpong || g.rows % 128 == 0 ? 2 : 1;
  g.consumer_warps = 4 * consumers;
  g.tile_warps = g.pingpong ? 4 : g.consumer_warps;
  g.subtile.slabs = g.rows / (16 * g.tile_warps);
  g.subtile.slab_pitch = 64;
  g.subtile.columns = g.result_columns();
  g.accumulators = (g.subtile.slabs + (g.promoted ? 1 : 0)) * g.columns / 2;

  // Large tiles need the producer's registers, and only a whole warpgroup can give them up.
  const bool rebalance = consumers > 1 && g.accumulators > 64;
  g.threads = 128 * consumers + (rebalance ? 128 : 32);
  const bool lean_producer = g.accumulators >= 128 && !g.stream_k && !g.gated && spec.variant.ragged == Ragged::none &&
                             !spec.variant.listed && !g.conv.on;
  g.producer_registers = !rebalance ? 0 : lean_producer ? 24 : 40;
  g.consumer_registers = !rebalance ? 0 : lean_producer ? 240 : 232;
  if (spec.config.reduction == Reduction::cluster) g.reduce_buffer = reduce_buffer_for(g, spec.config.split_k);
  g.spare_registers = g.accumulators <= 128 && !g.reduce_buffer.reuses_stages && !g.stream_k;
  g.defer_stores = g.spare_registers && spec.light_epilogue && plain && !g.pingpong && size_of(g.subtile.type) == 2;
  // A group's place is known only when the previous kernel has ended.
  g.fetches_ahead = !g.conv.on && spec.variant.ragged == Ragged::none;
  g.may_stream = !is_large(spec.config.tile) && !g.conv.on;
  g.staggers = g.tile_warps == 8 && !g.promoted && !g.ragged_k;
  const int beside_stages = g.reduce_buffer.reuses_stages ? 0 : g.reduce_buffer.bytes;

  // A second subtile buffer is worth less than a stage when stages are few.
  constexpr int barrier_bytes = 512, most_stages = 12;
  const int room = hopper_shared_bytes - barrier_bytes - beside_stages,
            buffer_bytes = g.consumer_warps * g.subtile.bytes();
  const int with_one = (room - buffer_bytes) / g.stage_bytes, with_two = (room - 2 * buffer_bytes) / g.stage_bytes;
  // Narrow stages leave half the memory for the next kernel, which can then start early.
  const int in_half = (hopper_half_shared_bytes - barrier_bytes - beside_stages - 2 * buffer_bytes) / g.stage_bytes;
  g.stages = stages != 0 ? stages
                         : clamped(in_half >= 9                                ? in_half
                                   : with_two < (g.subtile.realigns() ? 4 : 5) ? with_one
                                                                               : with_two,
                                   2, most_stages);
  g.subtile.buffers = g.stages <= with_two ? 2 : 1;
  g.subtile_offset = greater(g.stages * g.stage_bytes, g.reduce_buffer.bytes - beside_stages);
  const int subtiles_end = g.subtile_offset + g.subtile.buffers * buffer_bytes;
  g.barrier_offset = subtiles_end + beside_stages;
  g.reduce_buffer.offset = g.reduce_buffer.reuses_stages ? 0 : subtiles_end;
  g.reduce_buffer.barrier_offset = g.barrier_offset + barrier_bytes - 8;
  g.shared_bytes = g.barrier_offset + barrier_bytes;
}

ESTOC_HOST_DEVICE constexpr void lay_out_multistage(Geometry& g, const KernelSpec& spec) {
  g.warps = warp_layout_of(spec);
  const WarpCount count = g.warps.count;
  const TileShape own = g.warps.tile;
  const int warps = count.m * count.n * count.k, lanes = lanes_of(spec.target);
  g.threads = warps * lanes;
  g.tile_warps = warps;
  g.promoted = is_promoted(spec, g.warps.simt);
  g.accumulators = own.m * own.n / lanes * size_of(g.inputs.sum()) / 4 * (g.promoted ? 2 : 1);
  g.serial = spec.config.reduction == Reduction::serial;
  g.staging = {g.inputs.sum(), g.output, spec.d,  spec.aligned_output, own.m,
               own.n,          g.gated,  count.k, count.m * count.n,   g.conv.scatters()};
  g.stages = spec.config.stages;
  g.shared_bytes = greater(g.stages * g.stage_bytes, warps * g.staging.bytes());  // the writer reuses the stages
}

ESTOC_HOST_DEVICE constexpr void lay_out_gemv(Geometry& g) {
  g.threads = 256;
  g.shared_bytes = g.threads * (g.columns | 1) * size_of(g.inputs.sum());  // an odd pitch has no bank conflicts
}

// The tile is a thread's patch of pixels. For wgrad, the threads' sums meet in shared memory.
ESTOC_HOST_DEVICE constexpr void lay_out_depthwise(Geometry& g) {
  g.threads = 128;
  const int own_sums = g.conv.h.taps * g.conv.w.taps * g.alignment;
  g.shared_bytes = g.conv.pass == ConvPass::wgrad ? g.threads * (own_sums | 1) * size_of(g.inputs.sum()) : 0;
}

// For a completed spec.
ESTOC_HOST_DEVICE constexpr Geometry geometry_of(const KernelSpec& spec) {
  const Config& config = spec.config;
  const bool swap = swaps_operands(spec);
  Geometry g{};
  g.schedule = config.schedule;
  g.inputs = swap ? Inputs{spec.inputs.b, spec.inputs.a, spec.inputs.math} : spec.inputs;
  g.output = spec.output;
  g.rows = swap ? config.tile.n : config.tile.m;
  g.columns = swap ? config.tile.m : config.tile.n;
  g.depth = config.tile.k;
  g.cluster = swap ? ClusterShape{config.cluster.n, config.cluster.m} : config.cluster;
  g.a_major = swap ? spec.b_major() : spec.a_major();
  g.b_major = swap ? spec.a_major() : spec.b_major();
  g.stage_bytes = (g.rows + g.columns) * g.depth * g.inputs.bytes();
  g.alignment = config.alignment;
  const Variant variant = spec.variant;
  g.row_scales = swap ? variant.scales_b : variant.scales_a;
  g.column_scales = swap ? variant.scales_a : variant.scales_b;
  g.gated = variant.gated;
  (swap ? g.ragged_columns : g.ragged_rows) = variant.ragged == Ragged::m;
  g.ragged_k = variant.ragged == Ragged::k;
  g.stream_k = config.reduction == Reduction::stream_k;
  g.conv = variant.conv;
  g.addressing = config.addressing;
  if (g.conv.reuses_taps)
    g.stage_bytes = 128 * (g.rows + halo_pixels + (g.conv.pass == ConvPass::wgrad ? g.depth : reused_taps * g.columns));
  g.hopper = spec.uses_wgmma();
  if (g.hopper) {
    g.promoted = is_promoted(spec, false);
    g.subtile.gated = g.gated;
    g.subtile.ragged = variant.ragged == Ragged::m;
    g.subtile.scattered = g.conv.scatters();
    g.pingpong = config.schedule == Schedule::pingpong;
    g.subtile.sum = g.inputs.sum();
    g.subtile.type = spec.output;
    g.subtile.layout = swap ? transposed(spec.d) : spec.d;
    g.subtile.aligned = spec.aligned_output;
    lay_out_warp_specialized(g, spec);
  } else if (config.schedule == Schedule::gemv) {
    lay_out_gemv(g);
  } else if (config.schedule == Schedule::depthwise) {
    lay_out_depthwise(g);
  } else {
    lay_out_multistage(g, spec);
  }
  return g;
}

}  // namespace estoc::detail
