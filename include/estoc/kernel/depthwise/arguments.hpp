// The depthwise kernel's arguments. Plain C++, for the host too.
#pragma once

#include <estoc/core/view.hpp>

namespace estoc::detail {

struct DepthwiseImage {
  StridedView view;  // its images and their rows are the batches
  int height, width;
};

// A block has `workers` times `lanes` threads. A worker takes one patch at a time, and its lanes split a range of
// channels.
struct DepthwiseArguments {
  DepthwiseImage source, target;  // x and y, or in dgrad, y and x
  StridedView filter;             // for wgrad, only `data` counts: the partial sums of all slices
  int channels, padding_h, padding_w;
  u32 patches, slices, workers;
  Divisor patches_w, patches_h, lanes, channel_blocks;
};

}  // namespace estoc::detail
