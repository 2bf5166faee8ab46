// The depthwise kernel's arguments. Plain C++, for the host too.
#pragma once

#include <estoc/core/view.hpp>

namespace estoc::detail {

// A plane is one depth of one image. In the filter, each channel is an image.
struct DepthwiseImage {
  void* data;
  i64 image_stride, plane_stride, row_stride, pixel_stride, channel_stride;
  int depth, height, width;

  template <class T> [[nodiscard]] ESTOC_HOST_DEVICE T* at(u32 image, u32 plane, int h, int w, u32 channel) const {
    return static_cast<T*>(data) +
           (image * image_stride + plane * plane_stride + h * row_stride + w * pixel_stride + channel * channel_stride);
  }
};

// kernel/depthwise/grid.hpp explains strips, slices, workers and lanes.
struct DepthwiseArguments {
  DepthwiseImage source, target;  // x and y, or in dgrad, y and x
  DepthwiseImage filter;          // for wgrad, only `data` counts: the partial sums of all slices
  int channels, padding_d, padding_h, padding_w;
  int first_y, end_y, strip_rows;  // the strips divide these rows of y
  int first_y_with_sources;        // a step above this row would load only padding
  u32 strips, slices;
  Divisor strips_w, strips_h, planes, workers, lanes, channel_blocks;
};

}  // namespace estoc::detail
