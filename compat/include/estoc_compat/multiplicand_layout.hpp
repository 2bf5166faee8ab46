// The layouts of the tensor cores' operands in shared memory.
#pragma once

#include <estoc_compat/layout.hpp>

namespace cutlass {
namespace detail {

// Boxes of 8 rows (or columns) by `crosswise` elements, or by 128 bytes if that is less. Inside a box, 16-byte vectors
// are swizzled as in estoc::SharedTile, so that the same vector of all 8 rows can be read without a bank conflict.
template <int bits, int crosswise> struct Swizzled {
  static constexpr bool is_interleaved = false;
  static constexpr int vector_length = 128 / bits;
  static_assert(crosswise >= vector_length && (crosswise & (crosswise - 1)) == 0,
                "the crosswise extent of a layout must be a power of two, and at least 16 bytes");

  ESTOC_HOST_DEVICE static constexpr estoc::i64 stride_for(int length) { return estoc::round_up(length, +width); }
  ESTOC_HOST_DEVICE static constexpr estoc::i64 capacity(int strided_extent, estoc::i64 stride) {
    return estoc::round_up(strided_extent, 8) * stride;
  }
  ESTOC_HOST_DEVICE static constexpr estoc::i64 offset(unsigned strided, unsigned contiguous, estoc::i64 stride) {
    const unsigned permutation = strided % 8 / (8 * vector_length / width) * vector_length;
    return strided / 8 * 8 * stride + (contiguous / width * 8 + strided % 8) * width +
           (contiguous % width ^ permutation);
  }

 private:
  static constexpr int width = estoc::detail::lesser(crosswise, 8 * vector_length);
};

}  // namespace detail

namespace layout {

template <int Bits, int Crosswise>
using RowMajorTensorOpMultiplicandCrosswise =
    detail::MatrixLayout<estoc::Layout::row_major, detail::Swizzled<Bits, Crosswise>>;
template <int Bits, int Crosswise>
using ColumnMajorTensorOpMultiplicandCrosswise =
    detail::MatrixLayout<estoc::Layout::column_major, detail::Swizzled<Bits, Crosswise>>;

// The same swizzle serves K-major and MN-major operands.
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
