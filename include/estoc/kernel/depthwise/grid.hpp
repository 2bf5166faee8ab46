// Host only: how the depthwise kernel divides a convolution.
//
// Each plane of the targets is cut into strips, which are one patch wide and `strip_rows` rows of y high. A block has
// `workers` that each take a strip, and a worker has `lanes` that take neighbouring channels. The blocks of one slice
// take the same strips, for different channels.
#pragma once

#include <cmath>

#include <estoc/kernel/depthwise/layout.hpp>
#include <estoc/spec/conv_shape.hpp>

namespace estoc::detail {

// With one axis, the images serve as the rows of one image, so that a thread has a strip to go down.
inline bool has_images_as_rows(const ConvShape& shape) {
  return shape.rank == 2 && shape.h() == ConvAxis::pointwise(1) && shape.images > 1;
}

// The rows of y at which steps start. Some lie outside y, since their steps serve rows inside it.
struct StepRange {
  i64 first, end;
  i64 first_with_sources;  // a step above this row would load only padding

  explicit StepRange(const ConvShape& shape) {
    const ConvAxis h = has_images_as_rows(shape) ? ConvAxis::pointwise(shape.images) : shape.h();
    const i64 reach = h.span() - 1, halo = reach / h.stride;
    const auto step_that_loads = [&](i64 x) {
      return (x + h.padding + (halo + 1) * h.stride - reach - 1) / h.stride - halo;
    };
    const bool dgrad = shape.pass == ConvPass::dgrad;
    first_with_sources = dgrad ? 0 : step_that_loads(0);
    first = dgrad ? h.padding / h.stride : 0;
    end = dgrad ? ceil_div(h.size + h.padding, h.stride) : h.outputs();
    if (shape.pass != ConvPass::wgrad) return;
    // The padding needs no steps if every window has a row of x, since an infinite gradient then shows anyway.
    const bool skips = h.dilation == 1 && h.size > 0 && h.padding <= reach && (end - 1) * h.stride - h.padding < h.size;
    first = skips ? first_with_sources : -halo;
    if (skips) end = std::min(end, step_that_loads(h.size - 1) + 1);
  }

  [[nodiscard]] i64 rows() const { return end - first; }
};

struct DepthwiseGrid {
  StepRange steps;
  i64 strip_rows, strips_h, strips_w, planes, strips;
  i64 lanes, workers, channel_blocks;

  DepthwiseGrid(const ConvShape& shape, const KernelSpec& spec, i64 rows_in_strip)
      : steps(shape), strip_rows(rows_in_strip), strips_h(ceil_div(steps.rows(), strip_rows)) {
    const auto targets = [&](const ConvAxis& axis) {
      return shape.pass == ConvPass::dgrad ? axis.size : axis.outputs();
    };
    strips_w = ceil_div<i64>(targets(shape.w()), patch_columns(spec.conv, spec.tile.n).targets);
    planes = targets(shape.d());
    const i64 image_strips = std::max(planes * strips_h * strips_w, 1LL);
    strips = (has_images_as_rows(shape) ? 1 : shape.images) * planes * strips_h * strips_w;
    const i64 vectors = std::max(ceil_div<i64>(shape.groups, spec.alignment), 1LL);
    const StencilSpec& stencil = spec.conv.stencil;
    const bool along_rows = threads_run_along_rows(stencil);
    if (along_rows)  // a small image shares its block with the next channels, which follow it in memory
      lanes = std::clamp<i64>(depthwise_threads / image_strips, 1, depthwise_max_lanes);
    else if (stencil.x_vector != 0 || stencil.y_vector != 0)  // a warp takes whole sectors of each format
      lanes = sector_bytes / size_of(spec.a.stored);
    else
      lanes = lanes_for_channels(vectors, spec.alignment * size_of(spec.a.stored), shape.pass);
    lanes = std::min(vectors, lanes);
    channel_blocks = ceil_div(vectors, lanes);
    workers = depthwise_threads / lanes;
    if (along_rows && lanes > 1 && workers > image_strips) workers -= workers % image_strips;
  }

  // With one strip for each worker.
  [[nodiscard]] i64 most_slices() const { return std::max(ceil_div(strips, workers), 1LL); }
  // So that each worker gets equally many strips, and at most about `blocks` run.
  [[nodiscard]] i64 slices_for(i64 blocks) const {
    return ceil_div(most_slices(), ceil_div(most_slices(), std::max(blocks / channel_blocks, 1LL)));
  }

 private:
  static constexpr int sector_bytes = 32;

  // Few threads should be idle, and a worker should read many whole sectors at once. In wgrad, fewer lanes leave fewer
  // slices to add.
  static i64 lanes_for_channels(i64 vectors, int vector_bytes, ConvPass pass) {
    const int sector = sector_bytes / vector_bytes;
    const int most = std::max(pass == ConvPass::wgrad ? depthwise_max_lanes / 2 : depthwise_max_lanes, sector);
    const auto merit = [&](i64 width) {
      return std::floor(double(depthwise_threads) / double(width)) / double(ceil_div(vectors, width)) *
             (1 - 8.0 / double(width * vector_bytes));
    };
    i64 best = std::min<i64>(vectors, most);
    for (i64 width = sector; width < std::min<i64>(vectors, most); width += sector)
      best = merit(width) > merit(best) ? width : best;
    return best;
  }
};

}  // namespace estoc::detail
