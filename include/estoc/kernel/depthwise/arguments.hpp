#pragma once

#include <estoc/core/view.hpp>

namespace estoc::detail {

struct DepthwiseImage {
  StridedView view;  // its images and their rows are the batches
  int height, width;
};

// A block has `workers` times `lanes` threads: a worker takes patches, and its lanes share out a run of channels.
struct DepthwiseArguments {
  DepthwiseImage source, target;  // x and y, or in dgrad, y and x
  StridedView filter;             // for wgrad, only `data` counts: the sums of all slices
  int channels, padding_h, padding_w;
  u32 patches, slices, workers;
  Divisor patches_across, patches_down, lanes, channel_blocks;
};

}  // namespace estoc::detail
