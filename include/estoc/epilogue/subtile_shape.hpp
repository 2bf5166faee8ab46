#pragma once

#include <estoc/arch/types.hpp>
#include <estoc/core/view.hpp>

namespace estoc::detail {

// A warp's results leave through shared memory in subtiles of 16 rows by `width` columns, laid out like the result.
struct SubtileShape {
  DType sum, type;
  Layout layout;
  bool aligned;                    // lines start and end on multiples of 16 bytes; else threads store them
  int slabs, slab_pitch, columns;  // the warp holds `slabs` times 16 rows, `slab_pitch` rows apart
  int buffers;
  bool gated;      // each result has two sums, `columns` apart
  bool ragged;     // a group may end inside a subtile
  bool scattered;  // see Destination; row-major only
  bool deferred;   // a tile's subtiles are stored during the next tile's main loop

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool uses_tma() const { return aligned && !scattered; }
  // Single elements of these would make stores of under 128 bytes for a warp.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool realigns() const {
    return !aligned && !scattered && layout == Layout::row_major && size_of(type) <= 2 && width() * size_of(type) >= 64;
  }
  // Subtiles then leave slab by slab, and each finds the one to its left in the other buffer.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool has_seams() const { return realigns() && buffers == 2; }
  // Whether a thread can read its part of a 16-bit matrix in pieces of 16 bytes.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool reads_vectors() const { return width() % 32 == 0; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int width() const {
    int width = 128 / size_of(type);
    while (columns % width != 0) width /= 2;
    return width;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int line_length() const {
    return layout == Layout::row_major ? width() : 16;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int lines() const { return layout == Layout::row_major ? 16 : width(); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int bytes() const { return 16 * width() * size_of(type); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr arch::Swizzle swizzle() const {
    return arch::Swizzle(line_length() * size_of(type));
  }
};

}  // namespace estoc::detail
