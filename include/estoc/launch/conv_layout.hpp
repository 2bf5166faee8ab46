// Host only: a convolution's arrays, between the caller's layout and the channels-last order of a Problem.
#pragma once

#include <estoc/launch/matrix_batch.hpp>
#include <estoc/spec/conv_parameters.hpp>

namespace estoc::detail {

// From extents or strides in the caller's order. A convolution of one axis gains a `height`.
inline Dims channels_last(const Dims& dims, ConvLayout layout, i64 height = 1) {
  const int rank = dims.size() - 2, first_axis = layout == ConvLayout::nchw ? 2 : 1;
  Dims result{dims[0]};
  if (rank == 1) result.push_back(height);
  for (int axis = 0; axis < rank; ++axis) result.push_back(dims[first_axis + axis]);
  result.push_back(dims[layout == ConvLayout::nchw ? 1 : rank + 1]);
  return result;
}

// The reverse, for a caller whose arrays have `rank` spatial axes.
inline Dims in_layout(const Dims& dims, ConvLayout layout, int rank) {
  const int channel = dims.size() - 1;
  Dims result{dims[0]};
  if (layout == ConvLayout::nchw) result.push_back(dims[channel]);
  for (int i = channel - rank; i < channel; ++i) result.push_back(dims[i]);
  if (layout == ConvLayout::nhwc) result.push_back(dims[channel]);
  return result;
}

// As a Problem holds it. An array with fewer than `rank` + 2 dimensions lacks the first ones of its layout.
inline MatrixBatch as_channels_last(const Tensor& array, ConvLayout layout, int rank) {
  const auto permuted = [&](const Dims& dims, i64 missing) {
    Dims all{from_end(dims, rank + 1, missing)};
    for (int back = rank; back >= 0; --back) all.push_back(from_end(dims, back, missing));
    return channels_last(all, layout, missing);
  };
  return as_matrices({array.data, array.dtype, permuted(array.shape, 1), permuted(array.strides, 0)}, true, true,
                     std::max(rank, 2));
}

inline MatrixBatch as_channels_last(const Tensor& array, ConvLayout layout) {
  return as_channels_last(array, layout, array.shape.size() - 2);
}

// d's dimensions before its last two, as `Problem::batch`.
inline Dims batch_of(const ConvShape& shape) {
  const Dims extents = shape.d_extents();
  Dims batch;
  for (int i = 0; i < shape.rank; ++i) batch.push_back(extents[i]);
  return batch;
}

}  // namespace estoc::detail
