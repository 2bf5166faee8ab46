// Host only: the kernel arguments of a depthwise convolution.
#pragma once

#include <estoc/kernel/depthwise/arguments.hpp>
#include <estoc/kernel/depthwise/rules.hpp>
#include <estoc/launch/conv_binder.hpp>

namespace estoc::detail {

class DepthwiseBinder : public ConvBinder {
 public:
  using ConvBinder::ConvBinder;

  [[nodiscard]] DepthwiseArguments main() const {
    const DepthwiseGrid grid(shape_, kernel_, plan_.work.strip_rows);
    const DepthwiseImage a = image(problem_.a, shape_.a_extents());
    return {
        .source = is_wgrad() ? image(problem_.b, shape_.b_extents()) : a,
        .target = is_wgrad() ? a : image(plan_.partial_sums ? partial_sum_images() : problem_.d, shape_.d_extents()),
        .filter = is_wgrad() ? partial_sums() : array_of(problem_.b, shape_.b_extents()),
        .channels = int(shape_.groups),
        .padding_d = int(shape_.d().padding),
        .padding_h = int(shape_.h().padding),
        .padding_w = int(shape_.w().padding),
        .first_y = int(grid.steps.first),
        .end_y = int(grid.steps.end),
        .strip_rows = int(grid.strip_rows),
        .first_y_with_sources = int(grid.steps.first_with_sources),
        .strips = u32(grid.strips),
        .slices = plan_.work.order.slices.value,
        .strips_w = Divisor(u32(grid.strips_w)),
        .strips_h = Divisor(u32(grid.strips_h)),
        .planes = Divisor(u32(grid.planes)),
        .workers = Divisor(u32(grid.workers)),
        .lanes = Divisor(u32(grid.lanes)),
        .channel_blocks = Divisor(u32(grid.channel_blocks))};
  }

 private:
  [[nodiscard]] DepthwiseImage array_of(const MatrixBatch& array, const Dims& extents) const {
    const int rank = shape_.rank;
    const auto batch_stride = [&](int outward) { return from_end(array.batch_strides, outward, 0); };
    return {.data = array.data,
            .image_stride = batch_stride(rank - 1),
            .plane_stride = rank == 3 ? batch_stride(1) : 0,
            .row_stride = batch_stride(0),
            .pixel_stride = array.row_stride,
            .channel_stride = array.column_stride,
            .depth = rank == 3 ? int(extents[1]) : 1,
            .height = int(extents[rank - 1]),
            .width = int(extents[rank])};
  }

  [[nodiscard]] DepthwiseImage image(const MatrixBatch& array, const Dims& extents) const {
    DepthwiseImage result = array_of(array, extents);
    if (has_images_as_rows(shape_)) {
      result.row_stride = result.image_stride;
      result.height = int(shape_.images);
    }
    return result;
  }

  [[nodiscard]] DepthwiseImage partial_sums() const {
    DepthwiseImage sums{};
    sums.data = address(plan_.partial_sums->range);
    return sums;
  }
};

}  // namespace estoc::detail
