// Host only: how many blocks and threads each kernel gets.
#pragma once

#include <bit>
#include <numeric>

#include <estoc/kernel/bandwidth_arguments.hpp>
#include <estoc/op/gemm_plan.hpp>
#include <estoc/operand/matrix_argument.hpp>
#include <estoc/scheduler/tile_order.hpp>

namespace estoc::detail {

inline LineGrid line_grid(i64 batches, i64 lines, i64 pieces, int widest = bandwidth_threads) {
  const int width_log2 = std::bit_width(u32(std::min<i64>(pieces, widest) - 1));
  const i64 across = ceil_div(pieces, 1LL << width_log2), all_lines = batches * lines;
  const i64 down = ceil_div<i64>(all_lines, bandwidth_threads >> width_log2);
  if (all_lines > max_gpu_extent || across * down > max_gpu_extent)
    raise<ArgumentError>("an operand is too large for one GPU call; split it");
  return {u32(across * down), u32(all_lines), int(pieces), width_log2, Divisor(u32(lines)), Divisor(u32(across))};
}

inline constexpr int usual_band = 16;  // rows of tiles

// Neighbouring blocks should share the larger operand. In a tall, narrow result that means row by row.
inline bool is_walked_by_rows(i64 m, i64 n, i64 batches, i64 tiles_across) {
  return (m > n || (m == n && batches > 1)) && tiles_across <= usual_band;
}

// Fewer than there is room for can be faster. With `uneven` tiles, those at the edges of a matrix have much less work.
inline u32 persistent_clusters(const Geometry& g, const TileOrder& order, bool uneven, int multiprocessors) {
  const u32 room = g.resident_clusters(multiprocessors), waves = ceil_div(order.units, room);
  if (waves <= 1 || g.conv.stride_phases) return std::min(room, order.units);
  // Each block must get its share of the light tiles, or the others fall behind. Row by row, tiles go there and back.
  const bool batched = order.problems.value > 1;
  const bool keeps_place = batched ? std::gcd(room, order.units_per_matrix.value) > 1
                                   : order.band_rows.value == 1 && std::gcd(room, 2 * order.columns) > 2;
  if (uneven && keeps_place && room > 1 && ceil_div(order.units, room - 1) <= waves + waves / (batched ? 16 : 64))
    return room - 1;
  // Waves of whole columns of a band share the most.
  const u32 whole = room - room % order.band_rows.value;
  return room - whole <= room / 32 && ceil_div(order.units, whole) == waves ? whole : room;
}

// A lone matrix has only one last row of tiles.
inline bool has_uneven_tiles(const Geometry& g, const MatrixArgument& d, const TileOrder& order) {
  const auto is_uneven = [](int extent, int side) { return extent > side && (extent - 1) % side < side * 3 / 4; };
  return (order.problems.value > 1 && is_uneven(d.rows, g.rows)) || is_uneven(d.columns, g.result_columns());
}

inline LaunchShape launch_shape(const Geometry& g, const TileOrder& order, int multiprocessors,
                                const StreamKPartition& shares = {}, bool uneven = false) {
  LaunchShape shape{.grid = {order.units}, .block = {u32(g.threads)}, .shared_bytes = u32(g.shared_bytes)};
  // Blocks that start early crowd onto the first multiprocessors to come free. Long ones would stay crowded.
  shape.dependent = g.schedule != Schedule::multistage || order.steps_per_slice <= 16;
  // It also scatters them, and the tiles of a weight gradient's slice share their loads only within a GPC.
  if (g.hopper && g.a_major == arch::Major::mn && order.slices.value > 1 && order.tiles() > 1 &&
      !g.reduce_buffer.exists())
    shape.dependent = false;
  shape.cluster = g.cluster_blocks();
  if (g.reduce_buffer.exists() && order.slices.value > 1)
    shape.cluster = order.slices.value;
  else if (g.stream_k)
    shape.grid.x =
        shape.cluster * (shares.whole_units == 0 ? shares.workers.value : g.resident_clusters(multiprocessors));
  else if (g.hopper)
    shape.grid.x = shape.cluster * persistent_clusters(g, order, uneven, multiprocessors);
  return shape;
}

// How many threads of the GEMV kernel share a sum. Along K, enough to read long runs together, and a warp for a long
// line. Then more, while the GPU has room for them, a row of threads still reads 128 bytes at once, and their sums are
// quickly added.
inline int gemv_sharers(const Geometry& g, i64 sums, i64 steps, int multiprocessors) {
  const bool along_k = g.b_major == arch::Major::k;
  const int piece = g.alignment * g.inputs.bytes();
  const int least = along_k ? std::max(piece / 2, 4) : 1, most = along_k ? 128 : g.threads / std::min(128 / piece, 32);
  const i64 room = 1024LL * multiprocessors;
  int sharers = 1;
  while (sharers < steps && sharers < most &&
         (sharers < least || (along_k && sharers < 32 && 8 * sharers <= steps) || sums * sharers < room))
    sharers *= 2;
  return sharers;
}

}  // namespace estoc::detail
