// Host only: the grid and the launches of a depthwise convolution.
#pragma once

#include <cmath>

#include <estoc/kernel/depthwise_arguments.hpp>
#include <estoc/op/conv_launch.hpp>

namespace estoc::detail {

struct DepthwiseGrid {
  i64 down, across, patches;
  i64 channel_blocks, lanes, workers;

  DepthwiseGrid(const ConvShape& shape, const Geometry& g) {
    const auto count = [&](const ConvAxis& axis, i64 extent) {
      return shape.pass == ConvPass::dgrad ? ceil_div(axis.size + axis.padding % axis.stride, extent * axis.stride)
                                           : ceil_div(axis.outputs(), extent);
    };
    down = count(shape.h, g.rows);
    across = count(shape.w, g.columns);
    patches = shape.images * down * across;
    const i64 pieces = ceil_div<i64>(shape.groups, g.alignment);
    // Few threads should idle, and a worker's run should be long and in whole sectors.
    const auto merit = [&](i64 count) {
      return std::floor(double(g.threads) / double(count)) / double(ceil_div(pieces, count)) *
             (1 - 1.0 / double(count));
    };
    lanes = std::min(pieces, 8LL);
    for (i64 more = 12; more <= 32; more += 4) lanes = merit(more) > merit(lanes) && pieces > 8 ? more : lanes;
    channel_blocks = ceil_div(pieces, lanes);
    workers = g.threads / lanes;
  }

  // How many blocks share out the patches, so that each worker gets equally many and about `blocks` run in all.
  [[nodiscard]] i64 slices(i64 blocks) const {
    const i64 most = std::max(ceil_div(patches, workers), 1LL);
    return ceil_div(most, ceil_div(most, std::max(blocks / channel_blocks, 1LL)));
  }
};

template <class Launcher>
void launch_depthwise(const LaunchSteps<Launcher>& steps, const GemmProblem& problem, const ConvShape& given) {
  const ConvShape shape = reduced(given);
  const GemmPlan& plan = steps.plan;
  if (plan.slices > 0) {
    const Geometry g = geometry_of(plan.kernel);
    const DepthwiseGrid grid(shape, g);
    const bool wgrad = shape.pass == ConvPass::wgrad;
    const auto image = [](const MatrixBatch& array, const Dims& extents) {
      return DepthwiseImage{view_of(array, 1), int(extents[1]), int(extents[2])};
    };
    const DepthwiseImage a = image(problem.a, shape.a_extents());
    constexpr i64 blocks_each = 12;
    DepthwiseArguments arguments{wgrad ? image(problem.b, shape.b_extents()) : a,
                                 wgrad ? a : image(problem.d, shape.d_extents()),
                                 view_of(problem.b, 1),
                                 int(shape.groups),
                                 int(shape.h.padding),
                                 int(shape.w.padding),
                                 u32(grid.patches),
                                 u32(wgrad ? plan.slices : grid.slices(blocks_each * steps.launcher.multiprocessors())),
                                 u32(grid.workers),
                                 Divisor(u32(grid.across)),
                                 Divisor(u32(grid.down)),
                                 Divisor(u32(grid.lanes)),
                                 Divisor(u32(grid.channel_blocks))};
    if (wgrad) arguments.filter.data = steps.sum_memory();
    steps.launcher.launch({.grid = {u32(arguments.slices * grid.channel_blocks)},
                           .block = {u32(g.threads)},
                           .shared_bytes = u32(g.shared_bytes),
                           .dependent = true},
                          arguments);
  }
  if (plan.finishes)
    finish_convolution(steps, problem, {shape.taps(), shape.w.taps, 1, 0}, shape.groups * shape.taps());
}

}  // namespace estoc::detail
