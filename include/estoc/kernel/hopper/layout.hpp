// The warps, registers and shared memory of a Hopper kernel. Plain C++, for the host too.
//
//   offset 0         stages x [ A tile | B tile ]
//   subtile_offset   epilogue subtile buffers for each consumer warp: 1, 2, or one for each of its subtiles
//                    the cluster reduce buffer, unless it reuses the stages
//   scales.offset    block scales, if any
//   barrier_offset   full and empty mbarriers of each stage, two order barriers, ..., the reduce buffer's mbarrier
#pragma once

#include <estoc/epilogue/subtile_shape.hpp>
#include <estoc/operand/scale_ring.hpp>
#include <estoc/scheduler/tile_order.hpp>
#include <estoc/spec/kernel_spec.hpp>

namespace estoc::detail {

inline constexpr int hopper_shared_bytes = 232448, hopper_barrier_bytes = 512;
// For two blocks on an SM. The system takes a KiB for each.
inline constexpr int hopper_half_shared_bytes = (hopper_shared_bytes - 1024) / 2;

// Large tiles are bound by the tensor cores and by L2, and so gain from a cluster that multicasts their loads.
ESTOC_HOST_DEVICE constexpr bool is_large_tile(TileShape tile) { return tile.m * i64(tile.n) > 64 * 128; }
// A small tile's reduce buffer lies beside the stages, so that blocks can send to it while others still multiply.
ESTOC_HOST_DEVICE constexpr bool has_own_reduce_buffer(TileShape tile) { return tile.m * i64(tile.n) <= 64 * 64; }

struct HopperLayout {
  int threads, consumer_warps;
  int producer_warps;     // that have work. The first issues the TMA loads
  int gathering_threads;  // of the producer, for a gathered operand; else 0
  int tile_warps;         // that share one tile: all consumers if cooperative, and one warpgroup in ping-pong
  bool pingpong, promoted;
  int promoted_columns;  // that are promoted at once; else 0
  bool takes_turns;      // the consumers, to promote
  int m_tiles;           // of 64 rows, that a consumer multiplies
  bool uses_mma_sync;    // in place of wgmma
  int decoded_together;  // the wgmmas along K whose A is decoded at once

  int accumulator_registers;                   // of each thread
  int producer_registers, consumer_registers;  // after setmaxnreg; 0 without it
  bool spare_registers;                        // enough for a whole tile of 16-bit values

  int stages, stage_bytes;
  SubtileShape subtile;
  ClusterReduceBuffer reduce_buffer;
  ScaleRing scales;
  int subtile_offset, barrier_offset, shared_bytes;

  bool prefetches_l2;          // consumers prefetch the first stages while the previous kernel ends
  bool may_delay_next_kernel;  // where an operand streams through L2, which would evict its prefetches
  bool staggers_last_tile;     // one consumer runs ahead, so that its stores overlap the other's MMAs
};

// Each block of the cluster receives the accumulators of some of the tile's warps from all the other blocks.
ESTOC_HOST_DEVICE constexpr ClusterReduceBuffer reduce_buffer_for(const KernelSpec& spec, int tile_warps) {
  int max_warps = 0;
  for (int slices = 2; slices <= spec.max_slices; ++slices)
    max_warps = greater(max_warps, ceil_div(tile_warps, slices) * (slices - 1));
  return {.warps = tile_warps,
          .bytes = max_warps * spec.tile.m * spec.tile.n / tile_warps * 4,
          .offset = 0,
          .barrier_offset = 0,
          .reuses_stages = !has_own_reduce_buffer(spec.tile)};
}

// One consumer lacks the registers for such a tile, and three have 160 each.
ESTOC_HOST_DEVICE constexpr bool has_three_consumers(const KernelSpec& spec) {
  return spec.tile.m == 192 && spec.tile.n > 128 && spec.tile.n <= 192 && size_of(spec.input()) == 2 &&
         !spec.decodes() && !spec.is_sparse() && !spec.gathers() && !spec.conv.exists;
}

ESTOC_HOST_DEVICE constexpr void assign_warps_and_registers(HopperLayout& layout, const KernelSpec& spec) {
  const int consumers = spec.pingpong || spec.tile.m % 128 == 0 ? 2 : has_three_consumers(spec) ? 3 : 1;
  layout.consumer_warps = 4 * consumers;
  layout.tile_warps = spec.pingpong ? 4 : layout.consumer_warps;
  layout.m_tiles = spec.tile.m / (16 * layout.tile_warps);
  layout.subtile.m_tiles = spec.result_rows() / (16 * layout.tile_warps);
  // The widest tile leaves registers for the partial sums of only half its columns.
  layout.promoted_columns = !layout.promoted ? 0 : spec.tile.n == 256 ? 128 : spec.tile.n;
  layout.accumulator_registers = (layout.m_tiles * spec.tile.n + layout.promoted_columns) / 2;
  // Reading block scales during the first of two parts keeps the consumers out of step, at less cost than barriers.
  const bool has_two_parts = layout.m_tiles * spec.tile.n > layout.promoted_columns;
  layout.takes_turns = layout.promoted && layout.tile_warps == 8 && has_two_parts && !spec.has_scales();
  layout.uses_mma_sync = spec.decodes() && spec.tile.n == 8;
  // Two wgmmas are too few to hide the next ones' decoding.
  layout.decoded_together = layout.m_tiles == 1 && spec.tile.k >= 2 * packed_k && !layout.uses_mma_sync ? 4 : 2;

  // Large tiles need the producer's registers, and only a whole warpgroup can give them up.
  const bool rebalances = consumers > 1 && layout.accumulator_registers > 64;
  layout.gathering_threads = spec.gathers() ? 128 : 0;
  layout.scales.first_thread = 128 * consumers + 32;
  layout.producer_warps = spec.gathers() ? 4 : 1 + layout.scales.threads() / 32;
  layout.threads = 128 * consumers + (rebalances ? 128 : 32 * layout.producer_warps);
  const bool simple_scheduler =
      spec.scheduler == SchedulerKind::persistent || spec.scheduler == SchedulerKind::cluster_split_k;
  const bool lean_producer = layout.accumulator_registers >= 128 && simple_scheduler &&
                             spec.b.source == OperandSource::matrix && !spec.conv.exists && !spec.has_scales();
  layout.producer_registers = !rebalances ? 0 : consumers == 3 ? 32 : spec.gathers() ? 56 : lean_producer ? 24 : 40;
  layout.consumer_registers = !rebalances ? 0 : (512 - layout.producer_registers) / consumers / 8 * 8;
}

// A large promoted tile has no registers for deferred stores, and no other tile's main loop runs beside its epilogue.
ESTOC_HOST_DEVICE constexpr bool can_buffer_tile(const HopperLayout& layout, const KernelSpec& spec) {
  return layout.promoted && layout.accumulator_registers > 128 && layout.subtile.uses_tma() &&
         !layout.subtile.sinks.exist && !spec.symmetric && spec.scheduler != SchedulerKind::list &&
         !layout.reduce_buffer.exists();
}

// Whether only subtiles of half the width leave room for a third stage. Two stages cannot hide the loads' latency.
ESTOC_HOST_DEVICE constexpr bool needs_narrow_subtiles(const HopperLayout& layout) {
  const int room = hopper_shared_bytes - hopper_barrier_bytes - 3 * layout.stage_bytes;
  const int buffer_bytes = layout.consumer_warps * layout.subtile.bytes();
  return layout.subtile.width() >= 32 && !layout.subtile.sinks.quantize && buffer_bytes / 2 <= room &&
         room < buffer_bytes;
}

// With 0 stages in the spec, it takes as many as fit.
ESTOC_HOST_DEVICE constexpr void assign_shared_memory(HopperLayout& layout, const KernelSpec& spec) {
  constexpr int max_stages = 12;
  ClusterReduceBuffer& reduce_buffer = layout.reduce_buffer;
  const int reduce_bytes = reduce_buffer.reuses_stages ? 0 : reduce_buffer.bytes;
  const int subtile_bytes = layout.consumer_warps * layout.subtile.bytes();
  const auto stages_in = [&](int bytes, int subtile_buffers) {
    return (bytes - hopper_barrier_bytes - reduce_bytes - subtile_buffers * subtile_bytes) /
           (layout.stage_bytes + layout.scales.bytes_per_stage());
  };
  const int with_one = stages_in(hopper_shared_bytes, 1), with_two = stages_in(hopper_shared_bytes, 2);
  // Small stages leave half the memory to the next kernel, which can then start early.
  const int in_half = stages_in(hopper_half_shared_bytes, 2);
  // When stages are few, another one is worth more than a second subtile buffer.
  const int fitting = in_half >= ((spec.decodes() || spec.is_sparse()) && spec.tile.k > 64 ? 4 : 9) ? in_half
                      : with_two < (layout.subtile.realigns() ? 4 : 5)                              ? with_one
                                                                                                    : with_two;
  layout.stages = spec.stages != 0 ? spec.stages : clamped(fitting, 2, max_stages);
  layout.subtile.buffers = layout.stages <= with_two ? 2 : 1;
  layout.subtile.buffers_tile =
      can_buffer_tile(layout, spec) && layout.stages <= stages_in(hopper_shared_bytes, layout.subtile.count());
  if (layout.subtile.buffers_tile) layout.subtile.buffers = layout.subtile.count();

  layout.subtile_offset = greater(layout.stages * layout.stage_bytes, reduce_buffer.bytes - reduce_bytes);
  const int subtiles_end = layout.subtile_offset + layout.subtile.buffers * subtile_bytes;
  layout.scales.stages = layout.stages;
  layout.scales.offset = subtiles_end + reduce_bytes;
  layout.barrier_offset = layout.scales.offset + layout.stages * layout.scales.bytes_per_stage();
  layout.shared_bytes = layout.barrier_offset + hopper_barrier_bytes;
  reduce_buffer.offset = reduce_buffer.reuses_stages ? 0 : subtiles_end;
  reduce_buffer.barrier_offset = layout.shared_bytes - 8;
}

ESTOC_HOST_DEVICE constexpr HopperLayout hopper_layout(const KernelSpec& spec) {
  HopperLayout layout{};
  layout.pingpong = spec.pingpong;
  layout.promoted = spec.has_scales() || needs_promotion(spec.input(), spec.math);
  layout.stage_bytes = round_up(spec.stage_bytes(), 1024);  // the period of the widest swizzle
  layout.scales.a = {spec.a.scales, spec.tile.m, 1};
  layout.scales.b = {spec.b.scales, spec.tile.n, spec.tile.n / spec.result_columns()};

  SubtileShape& subtile = layout.subtile;
  subtile.accumulator = spec.accumulator();
  subtile.type = spec.d.type;
  subtile.layout = spec.d.layout;
  subtile.aligned = spec.d.aligned;
  subtile.m_tile_pitch = 64;
  subtile.columns = spec.result_columns() / (spec.d.interleaved ? 2 : 1);
  subtile.interleaved = spec.d.interleaved;
  subtile.sinks = spec.d.sinks;
  subtile.max_width = spec.d.sinks.quantize ? scale_block : 128 / greater(spec.d.sinks.widest, 1);
  subtile.gated_columns = spec.d.gated && !spec.swapped;
  subtile.gated_rows = spec.d.gated && spec.swapped;
  subtile.ragged = spec.has_grouped_tiles();
  subtile.accumulates = spec.d.accumulates;
  subtile.symmetric = spec.symmetric;
  subtile.scatter = spec.conv.scatter();
  // With the other schedulers, the warps of a tile may finish in different blocks.
  const bool scatters_columns =
      subtile.scatter.exists() && !subtile.scatter.merges_phases && subtile.layout == Layout::column_major;
  subtile.warps = scatters_columns && spec.scheduler == SchedulerKind::persistent ? 4 : 1;

  assign_warps_and_registers(layout, spec);
  if (spec.is_sparse() && needs_narrow_subtiles(layout)) subtile.max_width = subtile.width() / 2;
  if (spec.scheduler == SchedulerKind::cluster_split_k)
    layout.reduce_buffer = reduce_buffer_for(spec, layout.tile_warps);
  layout.spare_registers = layout.accumulator_registers <= (spec.decodes() || layout.consumer_warps > 8 ? 64 : 128) &&
                           !layout.reduce_buffer.reuses_stages && spec.scheduler != SchedulerKind::stream_k;
  // Deferred subtiles go to one array. In ping-pong the other consumer's main loop already hides the stores.
  const bool simple_output =
      !spec.d.takes_two_columns() && !spec.d.sinks.replace_d && spec.d.sinks.widest == 0 && !subtile.scatter.exists() &&
      spec.scheduler != SchedulerKind::list &&
      (size_of(subtile.type) == 2 || (size_of(subtile.type) == 4 && subtile.aligned && is_large_tile(spec.tile))) &&
      (!spec.is_grouped() || (is_large_tile(spec.tile) && !spec.decodes()));
  constexpr int spare_bytes = 64 * 4 * arch::warp_size;  // of a warp's registers
  if (layout.spare_registers && spec.d.light_epilogue && simple_output && !spec.has_scales() && !spec.pingpong)
    subtile.deferred = lesser(subtile.count(), spare_bytes / subtile.bytes());
  subtile.pingpong = spec.pingpong;
  assign_shared_memory(layout, spec);

  // A group's offsets can be read only when the previous kernel has ended.
  layout.prefetches_l2 = !spec.conv.exists && !spec.is_grouped();
  layout.may_delay_next_kernel = !is_large_tile(spec.tile) && !spec.conv.exists;
  layout.staggers_last_tile = layout.tile_warps == 8 && !layout.promoted && spec.scheduler != SchedulerKind::grouped_k;
  return layout;
}

}  // namespace estoc::detail
