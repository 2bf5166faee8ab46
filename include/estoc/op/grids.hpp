// Host only: how many blocks and threads each kernel gets.
#pragma once

#include <bit>

#include <estoc/kernel/bandwidth_arguments.hpp>
#include <estoc/op/gemm_plan.hpp>
#include <estoc/schedule/tile_order.hpp>

namespace estoc::detail {

inline LineGrid line_grid(i64 batches, i64 lines, i64 pieces, int widest = bandwidth_threads) {
  const int width_log2 = std::bit_width(u32(std::min<i64>(pieces, widest) - 1));
  const i64 across = ceil_div(pieces, 1LL << width_log2), all_lines = batches * lines;
  const i64 down = ceil_div<i64>(all_lines, bandwidth_threads >> width_log2);
  if (all_lines > max_gpu_extent || across * down > max_gpu_extent)
    raise<ArgumentError>("an operand is too large for one GPU call; split it");
  return {u32(across * down), u32(all_lines), int(pieces), width_log2, Divisor(u32(lines)), Divisor(u32(across))};
}

inline LaunchShape launch_shape(const Geometry& g, const TileOrder& order, const StreamShares& shares,
                                int multiprocessors) {
  LaunchShape shape{.grid = {order.units}, .block = {u32(g.threads)}, .shared_bytes = u32(g.shared_bytes)};
  // Blocks that start early crowd onto the first multiprocessors to come free. Long ones would stay crowded.
  shape.dependent = g.schedule != Schedule::multistage || order.steps_per_slice <= 16;
  // It also scatters them, and the tiles of a weight gradient's slice share their loads only within a GPC.
  if (g.hopper && g.a_major == arch::Major::mn && order.slices.value > 1 && order.tiles() > 1 && g.inbox_bytes == 0)
    shape.dependent = false;
  if (g.inbox_bytes != 0) {
    shape.cluster = order.slices.value;
  } else if (g.hopper || g.stream_k) {
    shape.cluster = g.cluster_blocks();
    const u32 busy = g.stream_k && shares.whole_units == 0 ? shares.workers.value : order.units;
    shape.grid.x = std::min<u32>(g.resident_clusters(multiprocessors), busy) * shape.cluster;
  }
  return shape;
}

// How many threads of the GEMV kernel share a sum. Along K, enough to read long runs together. Then more, while the GPU
// has room for them, a row of threads still reads 128 bytes at once, and their sums are quickly added.
inline int gemv_sharers(const Geometry& g, i64 sums, i64 steps, int multiprocessors) {
  const bool along_k = g.b_major == arch::Major::k;
  const int piece = g.alignment * g.inputs.bytes();
  const int least = along_k ? std::max(piece / 2, 4) : 1, most = along_k ? 64 : g.threads / std::min(128 / piece, 32);
  const i64 room = 1024LL * multiprocessors;
  int sharers = 1;
  while (sharers < steps && sharers < most && (sharers < least || sums * sharers < room)) sharers *= 2;
  return sharers;
}

}  // namespace estoc::detail
