// Host only: how long the depthwise kernel takes with a grid, and from that, the height of its strips.
//
// High strips repeat the least work. Low ones give more blocks, which fill whole waves and hide latency, and they write
// memory more nearly in order. The constants are in cycles of one warp, and were fitted on an H200.
#pragma once

#include <estoc/kernel/depthwise/grid.hpp>
#include <estoc/kernel/depthwise/step_counts.hpp>
#include <estoc/spec/device_limits.hpp>

namespace estoc::detail {

struct DepthwiseSchedule {
  i64 strip_rows, slices;
  double cycles;
};

class DepthwiseScheduler {
 public:
  DepthwiseScheduler(const ConvShape& shape, const KernelSpec& spec, const DeviceLimits& limits)
      : shape_(shape),
        spec_(spec),
        limits_(limits),
        step_(step_counts(spec)),
        resident_(depthwise_blocks_per_sm(spec)) {}

  // Only wgrad takes its `slices` from the config.
  [[nodiscard]] DepthwiseSchedule fastest(i64 slices) const {
    return fastest_with(
        [&](const DepthwiseGrid& grid) { return std::array{is_wgrad() ? slices : grid.most_slices()}; });
  }

  // The slices for wgrad: enough for half a wave of blocks, one wave, or two.
  [[nodiscard]] int best_split(int most) const {
    return int(fastest_with([&](const DepthwiseGrid& grid) {
                 const auto slices = [&](i64 blocks_per_sm) {
                   return std::min<i64>(grid.slices_for(blocks_per_sm * limits_.multiprocessors), most);
                 };
                 return std::array{slices(resident_ / 2), slices(resident_), slices(2LL * resident_)};
               }).slices);
  }

  [[nodiscard]] double cycles(const DepthwiseGrid& grid, i64 slices) const {
    constexpr double per_slice = 50;  // that the reduction of few sums takes, beyond what the planner counts for it
    return std::hypot(sm_cycles(grid, slices), memory_cycles(grid)) + (is_wgrad() ? per_slice * double(slices) : 0);
  }

 private:
  // slice_counts(grid) gives those to try.
  template <class SliceCounts> [[nodiscard]] DepthwiseSchedule fastest_with(SliceCounts slice_counts) const {
    DepthwiseSchedule best{0, 0, 0};
    const i64 steps = std::max(ceil_div<i64>(StepRange(shape_).rows(), spec_.tile.m), 1LL);
    for (i64 strips = 1;; strips += ceil_div(strips, 3LL)) {
      const DepthwiseGrid grid(shape_, spec_, ceil_div(steps, strips) * spec_.tile.m);
      for (const i64 slices : slice_counts(grid))
        if (const double time = cycles(grid, slices); best.slices == 0 || time < best.cycles)
          best = {grid.strip_rows, slices, time};
      if (strips >= steps) return best;
    }
  }

  [[nodiscard]] bool is_wgrad() const { return shape_.pass == ConvPass::wgrad; }
  [[nodiscard]] double rows_in_strip(const DepthwiseGrid& grid) const {
    return double(std::min(grid.strip_rows, grid.steps.rows()));
  }

  // That one load of a warp touches.
  [[nodiscard]] double cache_lines(const DepthwiseGrid& grid) const {
    const StencilSpec& stencil = spec_.conv.stencil;
    const bool dgrad = shape_.pass == ConvPass::dgrad, along_rows = (dgrad ? stencil.y_vector : stencil.x_vector) != 0;
    const double lanes = double(grid.lanes);
    const double neighbours = threads_run_along_rows(stencil) ? std::clamp(double(grid.strips_w), 1.0, 32.0)
                              : along_rows                    ? 32 / lanes
                                                              : lanes;
    const int elements = along_rows ? spec_.tile.n * (dgrad ? 1 : stencil.w.stride) : spec_.alignment;
    return 32 / neighbours + 32.0 * elements * size_of(spec_.a.stored) / 128;
  }

  // A block has one warp on each of an SM's four schedulers.
  [[nodiscard]] double sm_cycles(const DepthwiseGrid& grid, i64 slices) const {
    constexpr double load_latency = 750, lone_warp_slowdown = 1.35;
    const StencilSpec& stencil = spec_.conv.stencil;
    const int moves = (size_of(spec_.a.stored) < 4 ? step_.loaded_values : 0) + (is_wgrad() ? step_.carried_values : 0);
    const double step =
        5 + 1.1 * step_.products + (8 + 0.75 * cache_lines(grid)) * step_.loads + 2 * step_.stores + 1.5 * moves;
    const int repeated_rows = !is_wgrad() && grid.strips_h > 1 ? halo_of(stencil.h) : 0;
    const double steps = std::ceil((rows_in_strip(grid) + repeated_rows) / spec_.tile.m);
    const double strips = double(ceil_div(grid.most_slices(), slices));
    const double setup = 7 * taps_of(stencil) * spec_.alignment + 70 * strips;

    const double issue = setup + strips * steps * step;
    const double latency = lone_warp_slowdown * setup +
                           strips * (load_latency + steps * std::max(lone_warp_slowdown * step, load_latency));
    const auto wave = [&](i64 blocks) { return blocks == 0 ? 0 : std::hypot(double(blocks) * issue, latency); };
    const i64 blocks = ceil_div<i64>(slices * grid.channel_blocks, limits_.multiprocessors);
    const i64 full_waves = blocks / resident_;
    return double(full_waves) * wave(resident_) + wave(blocks % resident_);
  }

  [[nodiscard]] double memory_cycles(const DepthwiseGrid& grid) const {
    const StencilSpec& stencil = spec_.conv.stencil;
    const bool dgrad = shape_.pass == ConvPass::dgrad;
    const double pixel_bytes = double(shape_.groups) * size_of(spec_.a.stored);
    const double x = double(shape_.input_pixels()) * pixel_bytes, y = double(shape_.output_pixels()) * pixel_bytes;
    // L2 holds some of the rows that two strips read.
    const double reread =
        0.65 * double(grid.strips_h - 1) * halo_of(stencil.h) / double(std::max(grid.steps.rows(), 1LL));
    if (is_wgrad()) return (x + y * (1 + reread)) / limits_.bytes_per_cycle;
    // Writes are slower the further apart they lie, and where several stores share a sector.
    const double rows = rows_in_strip(grid) * (dgrad ? stencil.h.stride : 1);
    const double scatter =
        (stencil.x_vector != 0 ? 2.5 : 0.9) * rows / (rows + 16) + 0.2 * (step_.stores_in_sector - 1);
    return ((dgrad ? y : x) * (1 + reread) + (dgrad ? x : y) * (1 + scatter)) / limits_.bytes_per_cycle;
  }

  const ConvShape& shape_;
  const KernelSpec& spec_;
  const DeviceLimits& limits_;
  StepCounts step_;
  int resident_;
};

}  // namespace estoc::detail
