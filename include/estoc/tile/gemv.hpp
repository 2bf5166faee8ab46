// One thread's part of a vector times a matrix, straight from global memory.
#pragma once

#include <estoc/tile/arithmetic.hpp>

namespace estoc {

// x has K elements, and the matrix K rows and `columns` columns. Strides count elements.
template <class X, class T> struct GemvOperands {
  const X* x;
  i64 x_stride;
  const T* matrix;
  i64 row_stride, column_stride;
  int columns;
};

// The part of K that a thread sums. `sharers` threads, numbered by `index`, take turns within [begin, end).
struct GemvRange {
  int begin, end;
  int index = 0, sharers = 1;
};

namespace detail {

// Pieces of 16 bytes are whole halves of a sector, so nothing is gained by keeping them in L1.
template <int count, bool read_once, class T> ESTOC_DEVICE Vector<T, count> load_piece(bool exists, const T* from) {
  const auto* piece = reinterpret_cast<const Vector<T, count>*>(from);
  if constexpr (read_once && sizeof(*piece) == 16)
    return exists ? arch::load_streaming(piece) : Vector<T, count>{};
  else
    return exists ? *piece : Vector<T, count>{};
}

}  // namespace detail

// sums[j] += x * (column `first_column` + j of the matrix), `depth` of K at a time. The sums of columns past the last
// are meaningless. With an `alignment` above 1, that many elements along `major` are one load: the lines that way, and
// for Major::k also x, must be contiguous, and must start and end on multiples of it.
template <int depth, arch::Major major = arch::Major::k, int alignment = 1, class Sum, int count, class X, class T>
ESTOC_DEVICE void gemv_accumulate(Sum (&sums)[count], const GemvOperands<X, T>& in, int first_column, GemvRange range) {
  constexpr int deep = major == arch::Major::k ? alignment : 1, wide = alignment / deep;
  static_assert(depth % deep == 0 && count % wide == 0, "the alignment must divide the thread's part");
  const i64 x_stride = deep > 1 ? 1 : in.x_stride, row_stride = deep > 1 ? 1 : in.row_stride;
  const T* columns[count / wide];
  ESTOC_UNROLL
  for (int j = 0; j < count / wide; ++j) {
    const int column = detail::lesser(first_column + j * wide, (in.columns - 1) / wide * wide);
    columns[j] = in.matrix + column * (wide > 1 ? 1 : in.column_stride);
  }
  const u32 turn = range.sharers * deep, end = range.end;
  ESTOC_NO_UNROLL
  for (u32 first = range.begin + range.index * deep; first < end; first += range.sharers * depth) {
    // All loads come first, so that they are in flight together.
    detail::Vector<X, deep> x[depth / deep];
    detail::Vector<T, alignment> pieces[depth / deep][count / wide];
    ESTOC_UNROLL
    for (int i = 0; i < depth / deep; ++i) {
      const u32 k = first + i * turn;
      ESTOC_UNROLL
      for (int j = 0; j < count / wide; ++j)
        pieces[i][j] = detail::load_piece<alignment, true>(k < end, columns[j] + k * row_stride);
      x[i] = detail::load_piece<deep, false>(k < end, in.x + k * x_stride);
    }
    ESTOC_UNROLL
    for (int k = 0; k < depth; ++k) {
      ESTOC_UNROLL
      for (int j = 0; j < count; ++j)
        detail::add_product(sums[j], x[k / deep].values[k % deep],
                            pieces[k / deep][j / wide].values[k % deep + j % wide]);
    }
  }
}

}  // namespace estoc
