// Host only: why no kernel can be built for a spec.
#pragma once

#include <estoc/kernel/geometry.hpp>

namespace estoc::detail {

// Not constexpr on purpose: in a constant expression the compiler stops at the call, and quotes the line with the
// reason.
inline const char* config_is_refused(const char* reason) { return reason; }

constexpr bool is_one_of(int value, int a, int b, int c) { return value == a || value == b || value == c; }

constexpr const char* warp_specialized_refusal(const KernelSpec& spec) {
  const TileShape tile = spec.config.tile;
  const ClusterShape cluster = spec.config.cluster;
  if (spec.target != arch::Target::sm90 || !wgmma_takes(spec.inputs))
    return config_is_refused(
        "cooperative and pingpong need Hopper, and 8-bit or 16-bit inputs or a math for f32; use multistage");
  if (asks_for_multistage(spec.config))
    return config_is_refused(
        "only multistage has SIMT cores, warps, instruction, alignment, addressing and serial reduction");
  if (tile.m < 8 || tile.m > 256 || tile.n < 8 || tile.n > 256)
    return config_is_refused("tile M and N must lie between 8 and 256");
  if (tile.k != spec.inputs.in_bytes(128) &&
      !(spec.variant.conv.reuses_taps && spec.variant.conv.pass != ConvPass::wgrad))
    return config_is_refused(
        "a stage holds 128 bytes of K, so tile K must be 64, or 32 for tf32, or 128 for 8-bit inputs");
  if ((is_integer(spec.inputs.a) || size_of(spec.output) == 1) && (tile.m % 16 != 0 || tile.n % 16 != 0))
    return config_is_refused("for integers and 8-bit results, tile M and N must be multiples of 16");
  if (spec.config.reduction == Reduction::cluster &&
      (spec.config.schedule != Schedule::cooperative || cluster != ClusterShape{1, 1} || spec.config.split_k > 8))
    return config_is_refused("a cluster reduction needs the cooperative schedule, cluster (1, 1) and split_k up to 8");
  if (spec.splits_floats() && spec.variant.ragged == Ragged::k)
    return config_is_refused("groups along K with math tf32x3 need the multistage schedule");
  const int half = spec.b == Layout::row_major ? 64 : greater(8 * cluster.m, size_of(spec.output) == 1 ? 16 : 8);
  if (spec.variant.gated && (tile.m % 64 != 0 || tile.n % (2 * half) != 0))
    return config_is_refused("with swiglu, tile M must be a multiple of 64, and half of tile N must be a valid tile N");
  if (tile.m % 8 != 0 || tile.n % 8 != 0 || (tile.m % 64 != 0 && tile.n % 64 != 0))
    return config_is_refused("one side of the tile must be a multiple of 64 and the other of 8");
  if (spec.a == Layout::column_major && tile.m % 64 != 0)
    return config_is_refused("a column-major A needs a tile M that is a multiple of 64");
  if (spec.b == Layout::row_major && tile.n % 64 != 0)
    return config_is_refused("a row-major B needs a tile N that is a multiple of 64");
  if (!is_one_of(cluster.m, 1, 2, 4) || !is_one_of(cluster.n, 1, 2, 4) || cluster.m * cluster.n > 8)
    return config_is_refused("each side of the cluster must be 1, 2 or 4, with at most 8 blocks in all");
  if (tile.m % (8 * cluster.n) != 0 || tile.n % (8 * cluster.m) != 0)
    return config_is_refused("tile M must be a multiple of 8 * cluster N, and tile N of 8 * cluster M");
  if (geometry_of(spec).accumulators > 208)
    return config_is_refused("the sums need over 208 registers a thread; use a smaller tile, or cooperative");
  return nullptr;
}

constexpr const char* instruction_refusal(const KernelSpec& spec) {
  const WarpLayout warps = warp_layout_of(spec);
  const Inputs in = spec.inputs;
  const auto [m, n, k] = warps.instruction;
  if (warps.simt && spec.config.instruction != TileShape{})
    return config_is_refused("SIMT cores have no instruction shape; leave it out");
  if (warps.simt)
    return m != 0 ? nullptr
                  : config_is_refused("the lanes of a warp cannot share its part of the tile evenly; use fewer warps");
  if (tensor_instruction(spec, {}).m == 0)
    return config_is_refused("this GPU has no tensor cores for these inputs; for f32, ask for math tf32 or tf32x3");
  if (spec.config.instruction != TileShape{} &&
      !has_mma(spec.target, {in.multiplied(in.a), in.multiplied(in.b), in.sum(), m, n, k}))
    return config_is_refused("this GPU has no instruction of that shape for these inputs; leave it out");
  if (m == 0 || warps.tile.m % m != 0 || warps.tile.n % n != 0 || warps.tile.k % k != 0)
    return config_is_refused("the instruction's shape must divide each warp's part of the tile");
  return nullptr;
}

constexpr const char* multistage_refusal(const KernelSpec& spec) {
  const TileShape tile = spec.config.tile;
  const WarpCount warps = spec.config.warps;
  if (lesser(lesser(tile.m, tile.n), tile.k) < 1 || greater(greater(tile.m, tile.n), tile.k) > 512)
    return config_is_refused("each side of the tile must lie between 1 and 512");
  if (lesser(lesser(warps.m, warps.n), warps.k) < 1 || tile.m % warps.m != 0 || tile.n % warps.n != 0 ||
      tile.k % warps.k != 0)
    return config_is_refused("the number of warps along each side must divide the tile");
  if (warps.m * warps.n * warps.k > 1024 / lanes_of(spec.target))
    return config_is_refused("a block has at most 1024 threads; use fewer warps");
  if (const char* reason = instruction_refusal(spec)) return reason;
  const Geometry g = geometry_of(spec);
  const auto whole_lines = [&](StageLayout stage, int extent) {
    const int bytes = spec.inputs.bytes(), line = (stage.major == arch::Major::k ? tile.k : extent) * bytes;
    return line % greater(g.alignment * bytes, 4) == 0 && extent * tile.k * bytes % 16 == 0;
  };
  if (!whole_lines(g.warps.a, tile.m) || !whole_lines(g.warps.b, tile.n))
    return config_is_refused(
        "the side of the tile along which an operand is stored must be a multiple of the alignment, and of 4 bytes");
  if (g.gated &&
      (g.warps.tile.n % (2 * greater(g.warps.lanes.columns.run, 8)) != 0 || !whole_lines(g.warps.b, tile.n / 2)))
    return config_is_refused("with swiglu, each warp needs a multiple of 16 columns, and half of tile N must be valid");
  if (g.gated && g.ragged_k && g.alignment != 1)
    return config_is_refused("swiglu with groups along K needs alignment 1");
  if (g.promoted && scale_block % tile.k != 0)
    return config_is_refused("FP8 sums are promoted and scaled at least every 128 of K, so tile K must divide 128");
  if (g.accumulators > 192 || g.accumulators * g.threads > 3 * 16384)
    return config_is_refused("the sums need too many registers; use a smaller tile, or more warps along M and N");
  return nullptr;
}

constexpr const char* gemv_refusal(const KernelSpec& spec) {
  const Config& config = spec.config;
  if (config.cores == Cores::tensor || config.warps != WarpCount{} || config.instruction != TileShape{} ||
      config.stages != 0 || config.reduction == Reduction::serial)
    return config_is_refused("the gemv schedule has no tensor cores, warps, instruction, stages or serial reduction");
  const TileShape tile = config.tile;
  if (spec.variant != Variant{})
    return config_is_refused("the gemv schedule has no swiglu, block scales, groups or lists");
  const int outputs = greater(tile.m, tile.n);
  if (lesser(tile.m, tile.n) != 1 || outputs > 16 || tile.k < 1 || tile.k > 128 / outputs)
    return config_is_refused(
        "a gemv tile is one thread's: M or N is 1, the other at most 16, and M * N * K at most 128");
  const Geometry g = geometry_of(spec);
  if ((g.b_major == arch::Major::k ? g.depth : g.columns) % g.alignment != 0)
    return config_is_refused("the alignment must divide the side of the tile along which the matrix is stored");
  return nullptr;
}

constexpr const char* depthwise_refusal(const KernelSpec& spec) {
  const Config& config = spec.config;
  if (config.cores == Cores::tensor || config.warps != WarpCount{} || config.instruction != TileShape{} ||
      config.stages != 0 || config.reduction == Reduction::serial || config.addressing != Addressing::automatic)
    return config_is_refused(
        "the depthwise schedule has no tensor cores, warps, instruction, stages, addressing or serial reduction");
  const ConvVariant conv = spec.variant.conv;
  const auto fits = [](StencilAxis axis) { return axis.stride <= 4 && (axis.taps - 1LL) * axis.dilation < 16; };
  if (!fits(conv.h) || !fits(conv.w) || conv.h.taps * conv.w.taps * config.alignment > 128)
    return config_is_refused(
        "the depthwise schedule takes strides up to 4, windows up to 16 wide, and taps times alignment up to 128");
  const TileShape tile = config.tile;
  const int spread = conv.pass == ConvPass::dgrad ? conv.h.stride * conv.w.stride : 1;
  if (lesser(tile.m, tile.n) < 1 || greater(tile.m, tile.n) > 16 || tile.k != 1 ||
      tile.m * tile.n * spread * config.alignment > 128)
    return config_is_refused(
        "a depthwise tile is one thread's patch of y: M by N pixels, up to 16 each, with K 1 and at most 128 sums");
  return nullptr;
}

constexpr const char* convolution_refusal(const KernelSpec& spec) {
  const Config& config = spec.config;
  const ConvVariant conv = spec.variant.conv;
  if (!conv.on)
    return config.addressing == Addressing::automatic && config.schedule != Schedule::depthwise
               ? nullptr
               : config_is_refused("addressing and the depthwise schedule are for convolutions; leave them out");
  if (config.schedule == Schedule::gemv) return config_is_refused("the gemv schedule has no windows");
  if (config.cluster != ClusterShape{1, 1}) return config_is_refused("a convolution has no clusters; use (1, 1)");
  if (conv.pass == ConvPass::wgrad && config.addressing >= Addressing::few_channels)
    return config_is_refused("in wgrad the taps always lie side by side; use analytic or optimized addressing");
  if (!spec.uses_wgmma()) return nullptr;
  if (spec.splits_floats()) return config_is_refused("a convolution with math tf32x3 needs the multistage schedule");
  if (swaps_operands(spec) && !turns_in_registers(spec, config.tile.n))
    return config_is_refused("wgrad with tf32 needs a tile N of 64, 128 or 256, and registers to spare");
  if (config.tile.m % 64 != 0) return config_is_refused("a convolution's tile M must be a multiple of 64");
  return nullptr;
}

constexpr const char* stream_k_refusal(const KernelSpec& spec) {
  const Config& config = spec.config;
  if (config.reduction != Reduction::stream_k) return nullptr;
  if (config.split_k > 1) return config_is_refused("stream_k chooses its own slices; leave split_k out");
  if (config.schedule == Schedule::gemv || config.schedule == Schedule::depthwise || config.warps.k > 1)
    return config_is_refused("stream_k is not for the gemv and depthwise schedules, nor for warps along K");
  if (spec.variant.ragged != Ragged::none || spec.variant.listed || spec.variant.conv.stride_phases)
    return config_is_refused("stream_k is not for groups, lists or a strided dgrad, whose tiles differ in their work");
  return nullptr;
}

// For a completed spec. Null if it is accepted.
constexpr const char* refusal(const KernelSpec& spec, int shared_limit) {
  const Config& config = spec.config;
  if (config.stages != 0 && (config.stages < 2 || config.stages > 30))
    return config_is_refused("stages must lie between 2 and 30");
  if (config.swizzle < 0) return config_is_refused("the swizzle must not be negative");
  if (config.alignment != 0 && (config.alignment < 0 || spec.inputs.in_bytes(16) % config.alignment != 0))
    return config_is_refused("the alignment must be a power of two, of at most 16 bytes");
  if (!spec.uses_wgmma() && config.cluster != ClusterShape{1, 1})
    return config_is_refused("the multistage and gemv schedules have no clusters; use (1, 1)");
  if (!spec.uses_wgmma() && config.reduction == Reduction::cluster)
    return config_is_refused("a cluster reduction needs Hopper's cooperative schedule");
  if (const char* reason = convolution_refusal(spec)) return reason;
  if (const char* reason = stream_k_refusal(spec)) return reason;
  const char* reason = spec.uses_wgmma()                        ? warp_specialized_refusal(spec)
                       : config.schedule == Schedule::gemv      ? gemv_refusal(spec)
                       : config.schedule == Schedule::depthwise ? depthwise_refusal(spec)
                                                                : multistage_refusal(spec);
  if (reason != nullptr) return reason;
  if (geometry_of(spec).shared_bytes > shared_limit)
    return config_is_refused("it needs more shared memory than a block has; use fewer stages or a smaller tile");
  return nullptr;
}

}  // namespace estoc::detail
