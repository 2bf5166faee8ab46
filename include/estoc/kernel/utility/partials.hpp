// The passes that turn the partial results of an epilogue's reductions into their results. Plain C++, for the CPU too.
#pragma once

#include <estoc/epilogue/reductions.hpp>
#include <estoc/scheduler/group_offsets.hpp>

namespace estoc::detail {

inline constexpr int max_reductions = 8;

// One pass of one reduction. Each of its results has `length` values, and gets one number for each slice of those.
struct PartialsPass {
  static constexpr int max_rank = 16;

  SinkKind kind;
  DType type;  // of `to`
  const void* from;
  void* to;
  i64 result_stride, value_stride, length;
  i64 row_values;  // if groups divide the rows and those are reduced, the values that come from each row; else 0
  u32 results, slices, slice_length;
  int threads_log2;       // that share a slice on a GPU
  u32 first_block;        // of the grid
  Divisor result_blocks;  // for each slice

  // The dimensions of `to`, innermost first. The slices lie beyond them all.
  int rank, row_dimension;  // the latter is -1 unless it has the product's rows
  Divisor extents[max_rank];
  i64 strides[max_rank];

  // Of every `step`-th value of a slice, from `first` on. `rows` are those that the product has computed.
  template <SinkKind reduction, class Real>
  [[nodiscard]] ESTOC_HOST_DEVICE Real reduce(u32 result, u32 slice, int rows, int first, int step) const {
    const i64 begin = i64(slice) * slice_length, end = row_values != 0 ? rows * row_values : length;
    const Real* const values = static_cast<const Real*>(from) + result * result_stride + begin * value_stride;
    return reduced_range<reduction, Real>(first, int(clamped<i64>(end - begin, 0, slice_length)), step,
                                          [&](int i) { return values[i * value_stride]; });
  }

  template <class Real>
  ESTOC_HOST_DEVICE void store(u32 result, u32 slice, Real value, int rows, const Indices& out_rows) const {
    i64 offset = i64(slice) * results;
    ESTOC_NO_UNROLL
    for (int i = 0; i < rank; ++i) {
      const auto [outer, inner] = extents[i].divide(result);
      int index = int(inner);
      if (i == row_dimension) index = index >= rows ? -1 : out_rows.exist() ? out_rows[index] : index;
      if (index < 0) return;
      offset += index * strides[i];
      result = outer;
    }
    store_if_type<Real>(offset, value);
    if constexpr (is_same<Real, double>) {
      store_if_type<float>(offset, value);
      store_if_type<int>(offset, value);
    }
    store_if_type<f16>(offset, value);
    store_if_type<bf16>(offset, value);
  }

  template <class T> ESTOC_HOST_DEVICE void store_if_type(i64 offset, auto value) const {
    if (type == dtype_of<T>) static_cast<T*>(to)[offset] = convert<T>(value);
  }
};

struct PartialsArguments {
  GroupOffsets row_groups;  // if groups divide the rows
  int rows;
  Indices out_rows;
  int count;
  PartialsPass passes[max_reductions];
};

}  // namespace estoc::detail
