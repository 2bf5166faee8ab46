// Host only: the defaults, refusals and grid of the depthwise family. kernel/common_rules.hpp describes each rule.
// The tile is one thread's patch of y, M pixels high and N wide, and the alignment is that thread's channels.
#pragma once

#include <cmath>

#include <estoc/kernel/common_rules.hpp>
#include <estoc/kernel/depthwise/layout.hpp>

namespace estoc::detail {

// A block has `workers` that each take patches, and a worker has `lanes` that take neighbouring channels.
struct DepthwiseGrid {
  i64 patches_h, patches_w, patches;
  i64 channel_blocks, lanes, workers;

  DepthwiseGrid(const ConvShape& shape, const Config& config) {
    const auto count = [&](const ConvAxis& axis, i64 extent) {
      return shape.pass == ConvPass::dgrad ? ceil_div(axis.size + axis.padding % axis.stride, extent * axis.stride)
                                           : ceil_div(axis.outputs(), extent);
    };
    patches_h = count(shape.h(), config.tile.m);
    patches_w = count(shape.w(), config.tile.n);
    patches = shape.images * patches_h * patches_w;
    const i64 vectors = ceil_div<i64>(shape.groups, config.alignment);
    // Few threads should be idle, and a worker should read many whole sectors at once.
    const auto merit = [&](i64 width) {
      return std::floor(double(depthwise_threads) / double(width)) / double(ceil_div(vectors, width)) *
             (1 - 1.0 / double(width));
    };
    lanes = std::min(vectors, 8LL);
    for (i64 more = 12; more <= 32; more += 4) lanes = merit(more) > merit(lanes) && vectors > 8 ? more : lanes;
    channel_blocks = ceil_div(vectors, lanes);
    workers = depthwise_threads / lanes;
  }

  // How many blocks divide the patches, so that each worker gets equally many and about `blocks` run in all.
  [[nodiscard]] i64 slices(i64 blocks) const {
    const i64 most = std::max(ceil_div(patches, workers), 1LL);
    return ceil_div(most, ceil_div(most, std::max(blocks / channel_blocks, 1LL)));
  }
};

struct DepthwiseRules : CommonRules {
  static constexpr bool writes_matrices = false;
  static constexpr int partial_sums_alignment = 1;

  // A thread keeps the taps of all its channels in registers.
  static void start_conv_config(Config& config, const GemmTraits& traits, const ConvInfo& conv) {
    const i64 tap_registers = conv.shape.taps() * size_of(traits.accumulator()) / 4;
    fill(config.alignment, std::min(conv.image_alignment, tap_registers <= 16 ? 4 : tap_registers <= 50 ? 2 : 1));
    fill(config.tile.k, 1);
  }

  static constexpr void adapt_output(OutputSpec& d) {
    CommonRules::adapt_output(d);
    d.aligned = true;
  }

  static bool needs_repack(const GemmTraits& /*gemm*/, const Config& /*config*/, const InputTraits& /*input*/,
                           const LayoutInfo& /*array*/) {
    return false;
  }

  static ConvSpec conv_spec(const GemmTraits& /*traits*/, const Config& /*config*/, const ConvInfo& info) {
    const ConvShape& shape = info.shape;
    const auto stencil = [](const ConvAxis& axis) {
      return StencilAxis{int(axis.taps), int(axis.stride), int(axis.dilation)};
    };
    return {
        .exists = true, .pass = shape.pass, .stencil = {stencil(shape.d()), stencil(shape.h()), stencil(shape.w())}};
  }

  static bool epilogue_in_reduce(const ConvInfo& conv, const ImplicitGemm& /*implicit*/) {
    return conv.shape.pass == ConvPass::wgrad;
  }

  static constexpr const char* refusal(const GemmTraits& gemm, const Config& config) {
    if (config.cores == Cores::tensor || config.warps != WarpCount{} || config.instruction != TileShape{} ||
        config.stages != 0 || config.reduction == Reduction::serial || config.addressing != Addressing::automatic)
      return config_is_refused(
          "the depthwise schedule has no tensor cores, warps, instruction, stages, addressing or serial reduction");
    const ConvSpec& conv = gemm.conv;
    const auto fits = [](StencilAxis axis) { return axis.stride <= 4 && (axis.taps - 1LL) * axis.dilation < 16; };
    if (!fits(conv.stencil.h) || !fits(conv.stencil.w) ||
        conv.stencil.h.taps * conv.stencil.w.taps * config.alignment > 128)
      return config_is_refused(
          "the depthwise schedule takes strides up to 4, windows up to 16 wide, and taps times alignment up to 128");
    const TileShape tile = config.tile;
    const int results_per_pixel = conv.pass == ConvPass::dgrad ? conv.stencil.h.stride * conv.stencil.w.stride : 1;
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
    if (shape.rank == 3) return "the depthwise schedule takes one or two axes";
    if (tiled.config.split_k > 1 && shape.pass != ConvPass::wgrad) return "the depthwise schedule splits only wgrad";
    return tiled.config.alignment <= signature.conv->image_alignment ? nullptr
                                                                     : "the channels of x and y lack that alignment";
  }

  static constexpr KernelSpec spec(const GemmTraits& gemm, const Config& config) {
    return oriented_spec(Family::depthwise, gemm, config, false);
  }

  static constexpr BlockResources resources(const KernelSpec& spec) {
    return {depthwise_threads, depthwise_threads * depthwise_shared_pitch(spec) * size_of(spec.accumulator())};
  }

  // wgrad's slices divide the patches, and may be empty.
  static int slices(const TiledGemm& tiled) { return tiled.kernel_k != 0 ? tiled.config.split_k : 0; }

  // A work unit is a block: one slice of the patches, for some of the channels.
  static WorkDistribution distribute(const TiledGemm& tiled, const KernelSpec& spec, const DeviceLimits& limits) {
    constexpr i64 blocks_per_sm = 12;
    const DepthwiseGrid grid(tiled.conv->shape, tiled.config);
    const i64 count =
        spec.conv.pass == ConvPass::wgrad ? slices(tiled) : grid.slices(blocks_per_sm * limits.multiprocessors);
    WorkDistribution work;
    work.order.slices = Divisor(u32(count));
    work.order.units = u32(count * grid.channel_blocks);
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
