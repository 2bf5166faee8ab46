// One thread's part of a GEMV, read straight from global memory.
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

// The part of K that a thread accumulates. `sharers` threads, numbered by `index`, interleave over [begin, end).
struct GemvRange {
  int begin, end;
  int index = 0, sharers = 1;
};

namespace detail {

// A 16-byte vector of a matrix that is read once gains nothing from L1, so its load bypasses it.
template <int count, bool read_once, class T> ESTOC_DEVICE Vector<T, count> load_vector(bool in_bounds, const T* from) {
  const auto* vector = reinterpret_cast<const Vector<T, count>*>(from);
  if constexpr (read_once && sizeof(*vector) == 16)
    return in_bounds ? arch::load_streaming(vector) : Vector<T, count>{};
  else
    return in_bounds ? *vector : Vector<T, count>{};
}

}  // namespace detail

// acc[j] += x * (column `first_column` + j of the matrix), `depth` of K at a time. The accumulators of columns past the
// last are meaningless. With an `alignment` above 1, one load takes that many elements along `major`. The matrix must
// then be contiguous that way, as must x for Major::k, and each such row or column must start and end on a multiple of
// it.
template <int depth, arch::Major major = arch::Major::k, int alignment = 1, class Sum, int count, class X, class T>
ESTOC_DEVICE void gemv_accumulate(Sum (&acc)[count], const GemvOperands<X, T>& in, int first_column, GemvRange range) {
  constexpr int vector_k = major == arch::Major::k ? alignment : 1, vector_n = alignment / vector_k;
  static_assert(depth % vector_k == 0 && count % vector_n == 0, "the alignment must divide the thread's part");
  const i64 x_stride = vector_k > 1 ? 1 : in.x_stride, row_stride = vector_k > 1 ? 1 : in.row_stride;
  const T* columns[count / vector_n];
  ESTOC_UNROLL
  for (int j = 0; j < count / vector_n; ++j) {
    const int column = detail::lesser(first_column + j * vector_n, (in.columns - 1) / vector_n * vector_n);
    columns[j] = in.matrix + column * (vector_n > 1 ? 1 : in.column_stride);
  }
  const u32 k_stride = range.sharers * vector_k, end = range.end;
  ESTOC_NO_UNROLL
  for (u32 first = range.begin + range.index * vector_k; first < end; first += range.sharers * depth) {
    // All loads come first, so that they are in flight together.
    detail::Vector<X, vector_k> x[depth / vector_k];
    detail::Vector<T, alignment> vectors[depth / vector_k][count / vector_n];
    ESTOC_UNROLL
    for (int i = 0; i < depth / vector_k; ++i) {
      const u32 k = first + i * k_stride;
      ESTOC_UNROLL
      for (int j = 0; j < count / vector_n; ++j)
        vectors[i][j] = detail::load_vector<alignment, true>(k < end, columns[j] + k * row_stride);
      x[i] = detail::load_vector<vector_k, false>(k < end, in.x + k * x_stride);
    }
    ESTOC_UNROLL
    for (int k = 0; k < depth; ++k) {
      ESTOC_UNROLL
      for (int j = 0; j < count; ++j)
        detail::add_product(acc[j], x[k / vector_k].values[k % vector_k],
                            vectors[k / vector_k][j / vector_n].values[k % vector_k + j % vector_n]);
    }
  }
}

}  // namespace estoc
