#pragma once

#include <estoc/arch/types.hpp>
#include <estoc/core/view.hpp>

namespace estoc::detail {

enum class StorePath {
  tma,       // Hopper, for a result whose lines start and end on multiples of 16 bytes
  vectors,   // the same results without TMA
  elements,  // any strides and alignment
};

// A warp's results leave through shared memory in strips of 16 rows by `width` columns, laid out like the result.
struct StripShape {
  DType type;
  Layout layout;
  StorePath path;
  bool has_stmatrix;
  int slabs, slab_pitch, columns;  // the warp holds `slabs` times 16 rows, `slab_pitch` rows apart
  int buffers;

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
