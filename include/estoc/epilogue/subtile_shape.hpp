// The epilogue subtile of WgmmaWriter. Plain C++, for the host too.
#pragma once

#include <estoc/arch/types.hpp>
#include <estoc/spec/kernel_spec.hpp>

namespace estoc::detail {

// The steps before the end of a main loop at which an epilogue's matrices are prefetched.
inline constexpr int source_prefetch_lead = 8;
ESTOC_HOST_DEVICE constexpr bool is_long_main_loop(int steps) { return steps > 2 * source_prefetch_lead; }

// A warp's results are stored through shared memory in subtiles of 16 rows by `width` columns, laid out like the
// result.
struct SubtileShape {
  DType accumulator, type;
  Layout layout;
  bool aligned;  // the contiguous dimension starts and ends on multiples of 16 bytes, as TMA needs
  int m_tiles, m_tile_pitch, columns;  // the warp holds `m_tiles` times 16 rows, `m_tile_pitch` rows apart
  int buffers;
  // With a gate each result has two accumulators, `columns` apart or, in a transposed product, `m_tiles` apart.
  bool gated_columns, gated_rows;
  bool interleaved;  // or they lie side by side
  bool ragged;       // a group may end inside a subtile
  bool accumulates;  // the stores add to the result
  RowScatter scatter;
  int deferred;  // a tile's last subtiles, which are stored during the next tile's main loop
  // That share a buffer: 1, or the 4 of a warpgroup. L2 is slow to take parts of a sector, and 16 scattered rows of a
  // column-major result are mostly such parts.
  int warps = 1;
  SinkTraits sinks{};
  int max_width = 128;
  bool pingpong = false;
  bool buffers_tile = false;  // each subtile has a buffer, from which TMA stores it during the next tile's main loop
  bool symmetric = false;     // a tile may also be stored transposed
  Axis indexed = Axis::none;  // of a sink that scatters

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool uses_tma() const {
    return aligned && !scatter.exists() && indexed == Axis::none;
  }
  // Whether unaligned rows are shifted into aligned 16-byte stores. With one narrow element for each lane, a warp's
  // store would be under 128 bytes.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool realigns() const {
    return !aligned && !scatter.exists() && layout == Layout::row_major && size_of(type) <= 2 &&
           width() * size_of(type) >= 64;
  }
  // Whether a realigned 16-byte store may span two adjacent subtiles. Subtiles are then stored left to right, and each
  // finds its left neighbour in the other buffer.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool shares_vectors() const {
    return realigns() && buffers == 2 && !sinks.exist;
  }
  // Whether a thread can read its part of a 16-bit matrix in vectors of 16 bytes.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool reads_vectors() const { return width() % 32 == 0; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int width() const {
    int width = lesser(128 / size_of(type), max_width);
    while (columns % width != 0) width /= 2;
    return width;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int count() const { return m_tiles * columns / width(); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int contiguous_extent() const {
    return layout == Layout::row_major ? width() : 16 * warps;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int strided_extent() const {
    return layout == Layout::row_major ? 16 : width();
  }
  // Of a buffer, which serves every store.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int bytes() const {
    return 16 * lesser(width() * greater(size_of(type), sinks.widest), 128);
  }

  // The subtiles of a sink's store, of which one or more make up one of these.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr SubtileShape of_sink(SinkSpec sink) const {
    SubtileShape own = *this;
    own.type = sink.element();
    own.layout = sink.layout;
    own.aligned = sink.aligned;
    own.max_width = width();
    own.indexed = sink.scattered;
    return own;
  }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr SubtileShape mirror() const {
    return of_sink({SinkKind::store, 0, type, transposed(layout), aligned});
  }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr arch::Swizzle swizzle() const {
    return arch::Swizzle(lesser(contiguous_extent() * size_of(type), 128));
  }
};

}  // namespace estoc::detail
