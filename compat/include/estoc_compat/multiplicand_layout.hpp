// The layouts of the tensor cores' operands in shared memory.
#pragma once

#include <estoc_compat/layout.hpp>

namespace cutlass {
namespace detail {

// Boxes of 8 lines by `crosswise` elements, or by 128 bytes if that is less. Inside a box, pieces of 16 bytes are
// permuted as in estoc::SharedTile, so that the same piece of all 8 lines can be read without a bank conflict.
template <int bits, int crosswise> struct Swizzled {
  static constexpr bool across = false;
  static constexpr int run = 128 / bits;
  static_assert(crosswise >= run && (crosswise & (crosswise - 1)) == 0,
                "the crosswise extent of a layout must be a power of two, and at least 16 bytes");

  ESTOC_HOST_DEVICE static constexpr estoc::i64 stride_for(int length) { return estoc::round_up(length, +width); }
  ESTOC_HOST_DEVICE static constexpr estoc::i64 capacity(int lines, estoc::i64 stride) {
    return estoc::round_up(lines, 8) * stride;
  }
  ESTOC_HOST_DEVICE static constexpr estoc::i64 offset(unsigned line, unsigned position, estoc::i64 stride) {
    const unsigned permutation = line % 8 / (8 * run / width) * run;
    return line / 8 * 8 * stride + (position / width * 8 + line % 8) * width + (position % width ^ permutation);
  }

 private:
  static constexpr int width = estoc::detail::lesser(crosswise, 8 * run);
};

}  // namespace detail

namespace layout {

template <int Bits, int Crosswise>
using RowMajorTensorOpMultiplicandCrosswise =
    detail::LineLayout<estoc::Layout::row_major, detail::Swizzled<Bits, Crosswise>>;
template <int Bits, int Crosswise>
using ColumnMajorTensorOpMultiplicandCrosswise =
    detail::LineLayout<estoc::Layout::column_major, detail::Swizzled<Bits, Crosswise>>;

// One permutation serves whether the lines run along K or across it.
template <int Bits, int Crosswise = 1024 / Bits>
using RowMajorTensorOpMultiplicandCongruous = RowMajorTensorOpMultiplicandCrosswise<Bits, Crosswise>;
template <int Bits, int Crosswise = 1024 / Bits>
using ColumnMajorTensorOpMultiplicandCongruous = ColumnMajorTensorOpMultiplicandCrosswise<Bits, Crosswise>;

template <int Bits, int Crosswise>
using RowMajorTensorOpMultiplicandCrosswise64b = RowMajorTensorOpMultiplicandCrosswise<Bits, Crosswise>;
template <int Bits, int Crosswise>
using ColumnMajorTensorOpMultiplicandCrosswise64b = ColumnMajorTensorOpMultiplicandCrosswise<Bits, Crosswise>;
template <int Bits, int Crosswise>
using RowMajorTensorOpMultiplicandCrosswise128b = RowMajorTensorOpMultiplicandCrosswise<Bits, Crosswise>;
template <int Bits, int Crosswise>
using ColumnMajorTensorOpMultiplicandCrosswise128b = ColumnMajorTensorOpMultiplicandCrosswise<Bits, Crosswise>;

template <int Bits> using RowMajorNaiveTensorOpMultiplicandCongruous = RowMajor;
template <int Bits> using ColumnMajorNaiveTensorOpMultiplicandCongruous = ColumnMajor;

}  // namespace layout
}  // namespace cutlass
