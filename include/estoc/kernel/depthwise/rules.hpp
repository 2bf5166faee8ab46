// Host only: the defaults, refusals and grid of the depthwise family. kernel/common_rules.hpp describes each rule.
// The tile is the patch of y in one step of a thread, M pixels high and N wide, and the alignment is that thread's
// channels.
#pragma once

#include <estoc/kernel/common_rules.hpp>
#include <estoc/kernel/depthwise/schedule.hpp>

namespace estoc::detail {

struct DepthwiseRules : CommonRules {
  static constexpr bool writes_matrices = false;
  static constexpr int partial_sums_alignment = 1;

  static void start_conv_config(Config& config, const GemmTraits& /*traits*/, const ConvInfo& /*conv*/) {
    fill(config.alignment, 1);
    fill(config.tile.k, 1);
  }

  static constexpr void adapt_output(GemmTraits& gemm) {
    CommonRules::adapt_output(gemm);
    gemm.d.aligned = true;
  }

  static bool needs_repack(const GemmTraits& /*gemm*/, const Config& /*config*/, const InputTraits& /*input*/,
                           const LayoutInfo& /*array*/) {
    return false;
  }

  static ConvSpec conv_spec(const GemmTraits& traits, const Config& config, const ConvInfo& info) {
    const ConvShape& shape = info.shape;
    const auto axis_of = [](const ConvAxis& axis) {
      return StencilAxis{int(axis.taps), int(axis.stride), int(axis.dilation)};
    };
    // A vector of pixels must divide a patch's row. A config that is too large gets its refusal later.
    const auto vector = [&](int widest, i64 pixels) {
      return config.alignment > 1 ? 0 : power_of_two_in(int(pixels % 16) + 16, widest);
    };
    const ConvAxis& w = shape.w();
    const int x_vector = vector(traits.conv.stencil.x_vector, config.tile.n * w.stride);
    const int y_vector = vector(traits.conv.stencil.y_vector, config.tile.n);
    const i64 period = shape.pass == ConvPass::dgrad ? w.stride * std::max(y_vector, 1) : std::max(x_vector, 1);
    return {.exists = true,
            .pass = shape.pass,
            .stencil = {axis_of(shape.d()), axis_of(shape.h()), axis_of(w), x_vector, y_vector, int(w.padding % period),
                        shape.rank == 3}};
  }

  static bool epilogue_in_reduce(const ConvInfo& conv, const ImplicitGemm& /*implicit*/) {
    return conv.shape.pass == ConvPass::wgrad;
  }

  static constexpr const char* refusal(const GemmTraits& gemm, const Config& config) {
    if (config.cores == Cores::tensor || config.warps != WarpCount{} || config.instruction != TileShape{} ||
        config.stages != 0 || config.reduction == Reduction::serial || config.addressing != Addressing::automatic)
      return config_is_refused(
          "the depthwise schedule has no tensor cores, warps, instruction, stages, addressing or serial reduction");
    const StencilSpec& stencil = gemm.conv.stencil;
    const auto fits = [](StencilAxis axis, int window) {
      return axis.stride <= 4 && (axis.taps - 1LL) * axis.dilation < window;
    };
    if (!fits(stencil.d, 16) || !fits(stencil.h, 16) || !fits(stencil.w, 32) ||
        taps_of(stencil) * config.alignment > 128)
      return config_is_refused(
          "the depthwise schedule takes strides up to 4, windows up to 32 wide and 16 high and deep, and taps times "
          "alignment up to 128");
    const TileShape tile = config.tile;
    const int results_per_pixel = gemm.conv.pass == ConvPass::dgrad ? stencil.h.stride * stencil.w.stride : 1;
    if (lesser(tile.m, tile.n) < 1 || greater(tile.m, tile.n) > 16 || tile.k != 1 ||
        tile.m * tile.n * results_per_pixel * config.alignment > 128)
      return config_is_refused(
          "a depthwise tile is one thread's patch of y: M by N pixels, up to 16 each, with K 1 and at most 128 "
          "accumulators");
    return nullptr;
  }

  static const char* conv_refusal(const ProblemSignature& signature, const TiledGemm& tiled) {
    const ConvShape& shape = tiled.conv->shape;
    if (!shape.is_depthwise()) return "the depthwise schedule needs one channel and one filter in each group";
    if (tiled.config.split_k > 1 && shape.pass != ConvPass::wgrad) return "the depthwise schedule splits only wgrad";
    return tiled.config.alignment <= signature.conv->image_alignment ? nullptr
                                                                     : "the channels of x and y lack that alignment";
  }

  static constexpr KernelSpec spec(const GemmTraits& gemm, const Config& config) {
    return oriented_spec(Family::depthwise, gemm, config, false);
  }

  static constexpr BlockResources resources(const KernelSpec& spec) {
    const int owners = spec.conv.pass == ConvPass::wgrad ? depthwise_threads : depthwise_max_lanes;
    return {.threads = depthwise_threads,
            .shared_bytes = owners * depthwise_shared_pitch(spec) * size_of(spec.accumulator()),
            .blocks_per_sm = depthwise_blocks_per_sm(spec)};
  }

  // wgrad's slices divide the strips, and may be empty.
  static int slices(const TiledGemm& tiled) { return tiled.kernel_k != 0 ? tiled.config.split_k : 0; }

  // A work unit is a block: one slice of the strips, for some of the channels.
  static WorkDistribution distribute(const TiledGemm& tiled, const KernelSpec& spec, const DeviceLimits& limits) {
    const ConvShape& shape = tiled.conv->shape;
    const auto [strip_rows, count, cycles] = DepthwiseScheduler(shape, spec, limits).fastest(slices(tiled));
    const i64 blocks = count * DepthwiseGrid(shape, spec, strip_rows).channel_blocks;
    WorkDistribution work;
    work.order.slices = Divisor(u32(count));
    work.order.units = u32(blocks);
    work.strip_rows = int(strip_rows);
    return work;
  }

  static LaunchShape launch_shape(const KernelSpec& spec, const WorkDistribution& work,
                                  const DeviceLimits& /*limits*/) {
    return {.grid = {work.order.units},
            .block = {depthwise_threads},
            .shared_bytes = u32(resources(spec).shared_bytes),
            .dependent = true};
  }
};

}  // namespace estoc::detail
