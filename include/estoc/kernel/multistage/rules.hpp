// Host only: the defaults, refusals and grid of the multistage family. kernel/common_rules.hpp describes each rule.
#pragma once

#include <bit>

#include <estoc/kernel/common_rules.hpp>
#include <estoc/kernel/multistage/layout.hpp>

namespace estoc::detail {

struct MultistageRules : CommonRules {
  static constexpr bool has_stream_k = true, has_triangles = true;
  static constexpr int max_masked_taps = 32;  // along each axis, with optimized addressing

  static constexpr bool is_simt(const GemmTraits& traits, const Config& config) {
    return uses_simt(traits.target, traits.mma_types(), config.cores, config.instruction);
  }

  // Leaves `cores` and `instruction` as they are, so that each target of one build can choose its own.
  static constexpr void complete(Config& config, const GemmTraits& traits, int shared_limit) {
    const auto fits = [&](int tile_k, int stages) {
      return (double(config.tile.m) * size_of(traits.a.type) + double(config.tile.n) * size_of(traits.b.type)) *
                 tile_k * stages <=
             shared_limit;
    };
    fill_alignment(config, traits.d.gated && traits.ragged == Ragged::k ? 1 : traits.inputs_in(16));
    // A stage is fully unrolled, so with SIMT it is short, and shorter still if each element is a copy of its own.
    // Long stages of tf32x3 would spill registers.
    const bool simt = is_simt(traits, config);
    const bool long_stages = traits.is_mixed() || (traits.math != Math::tf32x3 &&
                                                   fits(traits.inputs_in(128), config.stages != 0 ? config.stages : 3));
    const int simt_k = config.alignment == 1 && traits.input_bytes() >= 4 ? 8 : 16;
    if (traits.is_sparse()) fill(config.tile.k, packed_k);
    fill(config.tile.k, simt ? simt_k : traits.inputs_in(long_stages ? 128 : 64));
    const WarpCount warps = default_warps(traits, config);
    const bool alone_on_sm = traits.conv.exists && warps.m * warps.n > 4;
    fill(config.stages, (config.tile.k <= 8 || alone_on_sm) && fits(config.tile.k, 4) ? 4
                        : fits(config.tile.k, 3)                                      ? 3
                                                                                      : 2);
    fill(config.warps.m, warps.m);
    fill(config.warps.n, warps.n);
    fill(config.warps.k, 1);
  }

  // Few channels are not padded to a wider access than they need.
  static void start_conv_config(Config& config, const GemmTraits& traits, const ConvInfo& conv) {
    const int needed = int(std::bit_ceil(u64(std::clamp<i64>(conv.shape.tap_channels(), traits.inputs_in(4), 16))));
    fill_alignment(config, group_alignment(conv.shape, std::min(traits.inputs_in(16), needed)));
  }
  static void finish_conv_config(Config& config, const ConvShape& shape) {
    if (config.addressing == Addressing::automatic) config.addressing = default_addressing(shape, config);
  }

  static constexpr Config explicit_config(const KernelSpec& spec, Config config) {
    const WarpLayout warps = warp_layout(spec);
    config.cores = warps.simt ? Cores::simt : Cores::tensor;
    if (!warps.simt) config.instruction = warps.instruction;
    return config;
  }

  // ldmatrix cannot transpose bytes, so tensor cores want those K-major. SIMT cores want wide elements MN-major. A
  // group of K can start anywhere, which a vector along K cannot.
  static constexpr void choose_majors(GemmTraits& traits, const Config& config) {
    if (traits.conv.exists || config.alignment <= 1) return;
    const bool widest = i64(config.alignment) * traits.input_bytes() == 16, simt = is_simt(traits, config);
    if ((widest && traits.input_bytes() >= 4 && simt && !traits.d.gated) || traits.ragged == Ragged::k)
      traits.a.major = traits.b.major = arch::Major::mn;
    else if (widest && traits.input_bytes() == 1 && !simt)
      traits.a.major = traits.b.major = arch::Major::k;
  }

  // The writer pairs a gate with its value only within a row, so it stores a column-major result by elements.
  static constexpr void adapt_output(GemmTraits& gemm) {
    CommonRules::adapt_output(gemm);
    if (!gemm.d.takes_two_columns() || gemm.d.layout == Layout::row_major) return;
    gemm.d.layout = Layout::row_major;
    gemm.d.aligned = false;
  }

  // A vector cannot run along the gathered axis.
  static bool gathers(const GemmTraits& gemm, const Config& config, const LayoutInfo& a) {
    const bool has_vectors = (gemm.a.major == arch::Major::k) == (gemm.a.gathered == Axis::rows);
    return !needs_repack(gemm, config, gemm.a, a) && (has_vectors || config.alignment == 1);
  }

  // Each warp needs whole instructions for the real parts alone.
  static constexpr bool expands_complex(const GemmTraits& traits, const Config& config) {
    const TileShape tile = config.tile, given = config.instruction;
    return traits.math == Math::exact && config.warps.n > 0 && config.warps.k > 0 &&
           tile.n % (32LL * config.warps.n) == 0 && tile.k % (2LL * complex_instruction_k * config.warps.k) == 0 &&
           given.n <= 16 && given.k <= complex_instruction_k;
  }

  // No warp has a whole block of scales' columns.
  static constexpr bool applies_epilogue(const GemmTraits& traits, const Config& /*config*/) {
    return !traits.d.sinks.exist || (!traits.d.sinks.quantize && has_whole_pixels(traits.conv));
  }

  static PartialExtents partial_extents(const KernelSpec& spec) {
    const StagingShape staging = multistage_layout(spec).staging;
    const int strided = staging.strided_per_pass(), contiguous = staging.contiguous_results();
    return staging.layout == Layout::row_major ? PartialExtents{strided, contiguous}
                                               : PartialExtents{contiguous, strided};
  }

  // Unless the taps follow each other without gaps, each starts a new stage.
  static ImplicitGemm implicit_gemm(const GemmTraits& traits, const Config& config, const ConvShape& shape) {
    const bool taps_share_stages = shape.pass == ConvPass::wgrad || packs_taps(config.addressing);
    return {shape, traits.conv, taps_share_stages ? config.alignment : config.tile.k};
  }

  static constexpr const char* refusal(const GemmTraits& gemm, const Config& config) {
    const TileShape tile = config.tile;
    const WarpCount warps = config.warps;
    if (lesser(lesser(tile.m, tile.n), tile.k) < 1 || greater(greater(tile.m, tile.n), tile.k) > 512)
      return config_is_refused("each side of the tile must lie between 1 and 512");
    if (lesser(lesser(warps.m, warps.n), warps.k) < 1 || tile.m % warps.m != 0 || tile.n % warps.n != 0 ||
        tile.k % warps.k != 0)
      return config_is_refused("the number of warps along each side must divide the tile");
    if (warps.m * warps.n * warps.k > 1024 / lanes_of(gemm.target))
      return config_is_refused("a block has at most 1024 threads; use fewer warps");
    const KernelSpec kernel = spec(gemm, config);
    if (const char* reason = instruction_refusal(kernel)) return reason;
    const MultistageLayout layout = multistage_layout(kernel);
    if (const char* reason = gemm.is_mixed() || gemm.is_sparse() ? decoding_refusal(gemm, tile) : nullptr)
      return reason;
    if (gemm.is_mixed() && (layout.warps.simt || layout.warps.tile.k % packed_k != 0))
      return config_is_refused("mixed inputs and quantized weights need tensor cores, and 64 of K for each warp");
    const auto has_whole_vectors = [&](const InputTraits& input, StageLayout stage, int extent) {
      const int bytes = size_of(input.type), row_bytes = (stage.major == arch::Major::k ? tile.k : extent) * bytes;
      return row_bytes % greater(config.alignment * bytes, 4) == 0 && extent * tile.k * bytes % 16 == 0;
    };
    if (!has_whole_vectors(gemm.a, layout.warps.a, tile.m) || !has_whole_vectors(gemm.b, layout.warps.b, tile.n))
      return config_is_refused(
          "the side of the tile along which an operand is stored must be a multiple of the alignment, and of 4 bytes");
    if (gemm.d.gated && (layout.warps.tile.n % (2 * greater(layout.warps.lanes.columns.run, 8)) != 0 ||
                         !has_whole_vectors(gemm.b, layout.warps.b, tile.n / 2)))
      return config_is_refused(
          "with a gate, each warp needs a multiple of 16 columns, and half of tile N must be valid");
    if (gemm.d.interleaved && layout.warps.tile.n % 2 != 0)
      return config_is_refused("with pairs, each warp needs an even number of columns");
    if (gemm.d.gated && gemm.ragged == Ragged::k && config.alignment != 1)
      return config_is_refused("a gate with groups along K needs alignment 1");
    if (layout.promoted && scale_block % tile.k != 0)
      return config_is_refused("FP8 is promoted and scaled at least every 128 of K, so tile K must divide 128");
    if (layout.accumulator_registers > 192 || layout.accumulator_registers * layout.threads > 3 * 16384)
      return config_is_refused(
          "the accumulators need too many registers; use a smaller tile, or more warps along M and N");
    return nullptr;
  }

  static const char* conv_refusal(const ProblemSignature& /*signature*/, const TiledGemm& tiled) {
    const ConvShape& shape = tiled.conv->shape;
    const Config& config = tiled.config;
    if (group_alignment(shape, config.alignment) != config.alignment)
      return "the alignment must divide the channels of a group";
    if (config.addressing == Addressing::fixed_channels && shape.tap_channels() > config.alignment)
      return "fixed_channels needs all the channels of a tap in one access; use few_channels";
    if (config.addressing == Addressing::optimized && shape.pass != ConvPass::wgrad && !has_maskable_taps(shape))
      return "optimized addressing takes up to 32 taps along each axis; use analytic";
    return nullptr;
  }

  static constexpr KernelSpec spec(const GemmTraits& gemm, const Config& config) {
    return oriented_spec(Family::multistage, gemm, config, false);
  }

  static constexpr BlockResources resources(const KernelSpec& spec) {
    const MultistageLayout layout = multistage_layout(spec);
    return {layout.threads, layout.shared_bytes, layout.tile_warps, layout.accumulator_registers, layout.promoted};
  }

  static WorkDistribution distribute(const TiledGemm& tiled, const KernelSpec& spec, const DeviceLimits& limits) {
    WorkDistribution work = distribute_tiles(tiled, spec);
    if (spec.scheduler == SchedulerKind::stream_k)
      work.stream_k = stream_k_partition(tiled, resident_blocks(spec, limits));
    return work;
  }

  static LaunchShape launch_shape(const KernelSpec& spec, const WorkDistribution& work, const DeviceLimits& limits) {
    const BlockResources block = resources(spec);
    const bool stream_k = spec.scheduler == SchedulerKind::stream_k;
    // Blocks that start early all land on the first SMs to come free, which is only harmless if they are short.
    return {.grid = {stream_k ? stream_k_clusters(work.stream_k, resident_blocks(spec, limits)) : work.order.units},
            .block = {u32(block.threads)},
            .shared_bytes = u32(block.shared_bytes),
            .dependent = work.order.steps_per_slice <= 16};
  }

  static constexpr bool packs_taps(Addressing addressing) {
    return addressing == Addressing::few_channels || addressing == Addressing::fixed_channels;
  }

 private:
  static constexpr void fill_alignment(Config& config, int widest) {
    fill(config.alignment, power_of_two_in(config.tile.m | config.tile.n | config.tile.k | widest, widest));
  }

  static int resident_blocks(const KernelSpec& spec, const DeviceLimits& limits) {
    return limits.multiprocessors * (resources(spec).threads <= 128 ? 2 : 1);
  }

  // For a second set of accumulators, or for the addresses of an image that is copied in many small vectors.
  static constexpr bool needs_spare_registers(const GemmTraits& traits, const Config& config) {
    const bool small_copies = traits.input_bytes() >= 4 || i64(config.alignment) * traits.input_bytes() < 16;
    return traits.math == Math::tf32x3 ||
           promotes_stages(traits.input(), traits.math, traits.has_scales(), is_simt(traits, config)) ||
           (traits.conv.exists && small_copies);
  }

  // At least one warp for each of an SM's four schedulers, and more until the accumulators fit their registers.
  static constexpr WarpCount default_warps(const GemmTraits& traits, const Config& config) {
    const TileShape tile = config.tile, given = config.instruction;
    const int max_registers = needs_spare_registers(traits, config) ? 64 : 128;
    const TileShape least =
        given.m > 0 && given.n > 0 ? given : TileShape{16, is_amd(traits.target) || traits.d.gated ? 16 : 8};
    const double registers = double(tile.m) * tile.n * size_of(traits.accumulator()) / 4 / lanes_of(traits.target);
    WarpCount warps{1, 1, 1};
    for (int count = 1; count < 16 && (count < 4 || registers > max_registers * count); count *= 2) {
      const int rows = tile.m / warps.m, columns = tile.n / warps.n;
      const bool halves_m = rows % (2LL * least.m) == 0, halves_n = columns % (2LL * least.n) == 0;
      if (!halves_m && !halves_n) break;
      (halves_m && (!halves_n || rows > columns / (traits.b.is_complex ? 2 : 1)) ? warps.m : warps.n) *= 2;
    }
    return warps;
  }

  static bool has_maskable_taps(const ConvShape& shape) {
    return std::ranges::all_of(shape.axes(), [](const ConvAxis& axis) { return axis.taps <= max_masked_taps; });
  }

  // Taps are packed where padding each to a whole stage would add over a quarter to K.
  static Addressing default_addressing(const ConvShape& shape, const Config& config) {
    if (shape.pass == ConvPass::wgrad) return Addressing::optimized;
    const i64 channels = shape.tap_channels(), packed = round_up<i64>(channels, std::max(config.alignment, 1));
    if (shape.taps() > 1 && 4 * round_up<i64>(channels, std::max(config.tile.k, 1)) > 5 * packed)
      return packed == config.alignment ? Addressing::fixed_channels : Addressing::few_channels;
    return has_maskable_taps(shape) ? Addressing::optimized : Addressing::analytic;
  }

  static constexpr const char* instruction_refusal(const KernelSpec& spec) {
    const WarpLayout warps = warp_layout(spec);
    const MmaTypes types = spec.mma_types();
    const auto [m, n, k] = warps.instruction;
    if (warps.simt && spec.instruction != TileShape{})
      return config_is_refused("SIMT cores have no instruction shape; leave it out");
    if (warps.simt)
      return m != 0
                 ? nullptr
                 : config_is_refused("the lanes of a warp cannot share its part of the tile evenly; use fewer warps");
    if (tensor_instruction(spec.target, types).m == 0)
      return config_is_refused("this GPU has no tensor cores for these inputs; for f32, ask for math tf32 or tf32x3");
    if (spec.instruction != TileShape{} && !has_mma(spec.target, {types.a, types.b, types.accumulator, m, n, k}))
      return config_is_refused("this GPU has no instruction of that shape for these inputs; leave it out");
    if (m == 0 || warps.tile.m % m != 0 || warps.tile.n % n != 0 || warps.tile.k % k != 0)
      return config_is_refused("the instruction's shape must divide each warp's part of the tile");
    return nullptr;
  }
};

}  // namespace estoc::detail
