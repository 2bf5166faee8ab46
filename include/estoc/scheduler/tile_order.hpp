// Tile rasterization: the order in which clusters visit the tiles of a batched GEMM.
#pragma once

#include <estoc/core/divisor.hpp>

namespace estoc::detail {

struct WorkUnit {
  int batch;
  int row, column;     // counted in cluster tiles
  int k_begin, k_end;  // counted in stages
  int output;          // the matrix of the output that this slice of this batch goes to
};

// The workspace of serial split-K and of stream-K.
struct SplitWorkspace {
  u32* counters;       // start at zero
  void* partial_sums;  // tile by tile, in the order of the threads' registers
};

// Where in shared memory a block receives the partial sums of the others in a cluster that splits K.
struct ClusterReduceBuffer {
  int warps;  // of a tile
  int bytes, offset, barrier_offset;
  bool reuses_stages;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool exists() const { return bytes != 0; }
};

// The log2 of a cluster's shape. Its ranks are column-major.
struct ClusterLog2 {
  u32 m = 0, n = 0;

  ClusterLog2() = default;
  ESTOC_HOST_DEVICE constexpr ClusterLog2(int rows, int columns) : m(rows / 2), n(columns / 2) {}  // each 1, 2 or 4
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr u32 blocks() const { return 1U << (m + n); }
};

// A work unit is the tiles of one cluster, over one slice of K. Units that run together lie in a band of rows, so that
// they share their operands in L2. A band is walked column by column, and the bands in serpentine order.
struct TileOrder {
  u32 units = 0, columns = 0, full_bands = 0;
  int steps = 0, steps_per_slice = 0;
  Divisor units_per_matrix, batches, slices, units_per_band, band_rows, last_band_rows;
  ClusterLog2 cluster;

  TileOrder() = default;
  ESTOC_HOST_DEVICE TileOrder(u32 unit_rows, u32 unit_columns, u32 band, u32 batch_count, int k_steps, int slice_count)
      : units(unit_rows * unit_columns * batch_count * slice_count),
        columns(unit_columns),
        full_bands(unit_rows / band),
        steps(k_steps),
        steps_per_slice(ceil_div(k_steps, slice_count)),
        units_per_matrix(unit_rows * unit_columns),
        batches(batch_count),
        slices(slice_count),
        units_per_band(band * unit_columns),
        band_rows(band),
        last_band_rows(greater(unit_rows % band, 1U)) {}

  // The units of one slice.
  [[nodiscard]] ESTOC_HOST_DEVICE u32 tiles() const { return units_per_matrix.value * batches.value; }

  [[nodiscard]] ESTOC_HOST_DEVICE WorkUnit operator[](u32 unit) const {
    const auto [output, in_matrix] = units_per_matrix.divide(unit);
    const auto [slice, batch] = batches.divide(output);
    const auto [band, in_band] = units_per_band.divide(in_matrix);
    const auto [column, row] = band < full_bands ? band_rows.divide(in_band) : last_band_rows.divide(in_band);
    const int k_begin = int(slice) * steps_per_slice;
    return {.batch = int(batch),
            .row = int(band * band_rows.value + row),
            .column = int(band % 2 == 0 ? column : columns - 1 - column),
            .k_begin = k_begin,
            .k_end = lesser(k_begin + steps_per_slice, steps),
            .output = int(output)};
  }
};

}  // namespace estoc::detail
