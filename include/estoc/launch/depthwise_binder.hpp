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
    const DepthwiseGrid grid(shape_, plan_.tiled.config);
    const auto image = [](const MatrixBatch& array, const Dims& extents) {
      return DepthwiseImage{view_of(array, 1), int(extents[1]), int(extents[2])};
    };
    const DepthwiseImage a = image(problem_.a, shape_.a_extents());
    StridedView filter = view_of(problem_.b, 1);
    if (is_wgrad()) filter.data = address(plan_.partial_sums->range);
    return {.source = is_wgrad() ? image(problem_.b, shape_.b_extents()) : a,
            .target = is_wgrad() ? a : image(problem_.d, shape_.d_extents()),
            .filter = filter,
            .channels = int(shape_.groups),
            .padding_h = int(shape_.h().padding),
            .padding_w = int(shape_.w().padding),
            .patches = u32(grid.patches),
            .slices = plan_.work.order.slices.value,
            .workers = u32(grid.workers),
            .patches_w = Divisor(u32(grid.patches_w)),
            .patches_h = Divisor(u32(grid.patches_h)),
            .lanes = Divisor(u32(grid.lanes)),
            .channel_blocks = Divisor(u32(grid.channel_blocks))};
  }
};

}  // namespace estoc::detail
