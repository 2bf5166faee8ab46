// Host only: a problem under one complete config, and how its tiles are distributed over the blocks.
#pragma once

#include <estoc/operand/implicit_gemm.hpp>
#include <estoc/scheduler/stream_k_partition.hpp>
#include <estoc/scheduler/triangle.hpp>
#include <estoc/spec/signature.hpp>

namespace estoc::detail {

inline constexpr i64 max_gpu_extent = (1LL << 31) - 4096;  // leaves room for a cluster's tiles past the edge

// In the caller's orientation. Its methods need a config that its family has accepted.
struct TiledGemm {
  GemmTraits traits;
  Config config;
  GemmExtents extents;  // a convolution's include the padding that this config needs
  i64 kernel_k;         // what the main loop runs over, which differs from K for tf32x3 on Hopper
  std::optional<ImplicitGemm> conv{};

  [[nodiscard]] bool splits_tf32x3() const { return kernel_k != extents.k; }
  [[nodiscard]] i64 stride_phases() const { return conv ? conv->stride_phases : 1; }
  [[nodiscard]] i64 result_columns() const { return traits.d.takes_two_columns() ? extents.n / 2 : extents.n; }
  // Groups of rows share one result.
  [[nodiscard]] BatchCounts result_batches() const {
    return traits.ragged == Ragged::m ? BatchCounts{1, 1} : extents.batches;
  }
  [[nodiscard]] i64 filled_groups() const { return std::min(extents.batches.total(), extents.m); }  // at most
  [[nodiscard]] int cluster_blocks() const { return config.cluster.m * config.cluster.n; }
  [[nodiscard]] int steps() const { return int(ceil_div<i64>(kernel_k, config.tile.k)); }

  // The part of the result that a cluster computes at once.
  [[nodiscard]] i64 unit_rows() const { return i64(config.tile.m) * config.cluster.m; }
  [[nodiscard]] i64 unit_columns() const { return i64(config.tile.n) * config.cluster.n; }
  // Of a symmetric product, for a kernel that computes its transpose or not.
  [[nodiscard]] Triangle triangle(bool swapped = false) const {
    const i64 side = std::max(unit_rows(), unit_columns());
    const Divisor rows(u32(side / unit_rows())), columns(u32(side / unit_columns()));
    return {u32(ceil_div(extents.m, side)), swapped ? columns : rows, swapped ? rows : columns};
  }
  // Of one matrix and one slice of K, without groups.
  [[nodiscard]] i64 units_per_matrix() const {
    if (traits.symmetric) return i64(triangle().rows()) * triangle().columns();
    return ceil_div(extents.m, unit_rows()) * ceil_div(extents.n, unit_columns());
  }

  // Of one slice of K. Each group that has rows can add a partial tile.
  [[nodiscard]] double tiles() const {
    if (traits.symmetric) return double(extents.batches.total()) * double(units_per_matrix()) * cluster_blocks();
    const TileShape tile = config.tile;
    const i64 rows = extents.m + (traits.ragged == Ragged::m ? (filled_groups() - 1) * tile.m * config.cluster.m : 0);
    return double(result_batches().total() * stride_phases()) * double(ceil_div<i64>(rows, tile.m)) *
           double(ceil_div<i64>(extents.n, tile.n));
  }

  // None is empty. With K of 0 there is none, unless the main kernel must find each row's group.
  [[nodiscard]] int slices() const {
    if (kernel_k == 0) return traits.ragged == Ragged::m ? 1 : 0;
    return ceil_div(steps(), ceil_div(steps(), std::min(config.split_k, steps())));
  }
};

struct WorkDistribution {
  TileOrder order;
  StreamKPartition stream_k{};
  bool uneven = false;     // tiles at the edges of a matrix have much less work than the others
  int k_threads_log2 = 0;  // as in GemmArguments
  int strip_rows = 0;      // of y, that one thread of the depthwise kernel goes down
};

inline constexpr int default_band_rows = 16;

// Neighbouring blocks should share the larger operand. In a tall, narrow result that means going row by row.
inline bool rasterizes_by_rows(i64 m, i64 n, i64 batches, i64 tiles_n) {
  return (m > n || (m == n && batches > 1)) && tiles_n <= default_band_rows;
}

// The result and the cluster as the kernel sees them.
struct OrientedResult {
  i64 rows, columns;
  ClusterShape cluster;

  OrientedResult(const TiledGemm& tiled, const KernelSpec& spec)
      : rows(spec.swapped ? tiled.extents.n / (spec.d.gated ? 2 : 1) : tiled.extents.m),
        columns(spec.swapped ? tiled.extents.m : tiled.extents.n / (spec.d.gated ? 2 : 1)),
        cluster(spec.swapped ? ClusterShape{tiled.config.cluster.n, tiled.config.cluster.m} : tiled.config.cluster) {}
};

// The grouped schedulers order the tiles within each group. This is a bound on them all, with the slices as columns.
inline TileOrder grouped_tile_order(const TiledGemm& tiled, u32 along_groups, u32 across, u32 band_rows) {
  const u32 rows = along_groups + u32(tiled.filled_groups()) - 1;
  TileOrder order(rows, across * tiled.slices(), std::min(band_rows, rows), 1, tiled.steps(), 1);
  order.slices = Divisor(tiled.slices());
  order.steps_per_slice = ceil_div(tiled.steps(), tiled.slices());
  return order;
}

inline WorkDistribution distribute_tiles(const TiledGemm& tiled, const KernelSpec& spec, bool always_by_rows = false) {
  if (tiled.tiles() * tiled.slices() > max_gpu_extent)
    raise<ArgumentError>("it gives ", i64(tiled.tiles()), " tiles in ", tiled.slices(),
                         " slices, more than 2^31 in all; lower split_k, or use a larger tile");
  const auto [m, n, cluster] = OrientedResult(tiled, spec);
  const u32 rows =
      spec.symmetric ? tiled.triangle(spec.swapped).rows() : ceil_div<i64>(m, i64(spec.result_rows()) * cluster.m);
  const u32 columns = spec.symmetric ? tiled.triangle(spec.swapped).columns()
                                     : ceil_div<i64>(n, i64(spec.result_columns()) * cluster.n);
  const u32 batches = tiled.extents.batches.total(), phases = tiled.stride_phases();
  // A wave reads the least if it is about square.
  const bool halves_band =
      spec.family == Family::hopper && !spec.conv.exists && spec.tile.m == 256 && spec.tile.n == 128;
  const u32 band_rows = tiled.config.swizzle != 0 ? tiled.config.swizzle : default_band_rows / (halves_band ? 2 : 1);
  const bool by_rows = tiled.config.swizzle == 0 &&
                       (always_by_rows || phases > 1 || rasterizes_by_rows(m, n, batches, i64(columns) * cluster.n));
  TileOrder order = spec.scheduler == SchedulerKind::grouped_m ? grouped_tile_order(tiled, rows, columns, band_rows)
                    : spec.scheduler == SchedulerKind::grouped_n
                        ? grouped_tile_order(tiled, columns, rows, band_rows)
                        : TileOrder(rows, columns * phases, by_rows ? 1 : std::clamp(band_rows / cluster.m, 1U, rows),
                                    batches, tiled.steps(), tiled.slices());
  order.cluster = {cluster.m, cluster.n};

  // A single matrix has only one last row of tiles, which is too few to matter.
  const auto ends_early = [](i64 extent, int side) { return extent > side && (extent - 1) % side < side * 3 / 4; };
  const bool uneven =
      (order.batches.value > 1 && ends_early(m, spec.result_rows())) || ends_early(n, spec.result_columns());
  return {.order = order, .uneven = uneven && !tiled.conv && !spec.symmetric};
}

inline StreamKPartition stream_k_partition(const TiledGemm& tiled, int resident_clusters) {
  const double units = double(tiled.extents.batches.total() * tiled.stride_phases()) * double(tiled.units_per_matrix());
  return {u32(std::min<double>(units, max_gpu_extent)), tiled.steps(), resident_clusters};
}

// Every resident cluster if there are whole waves, and otherwise only those that get a part of a tile.
inline u32 stream_k_clusters(const StreamKPartition& partition, int resident_clusters) {
  return partition.data_parallel_units == 0 ? partition.workers.value : resident_clusters;
}

}  // namespace estoc::detail
