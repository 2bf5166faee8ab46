// Host only: the defaults, refusals and grid of the Hopper family. kernel/common_rules.hpp describes each rule.
#pragma once

#include <numeric>

#include <estoc/kernel/hopper/conv_rules.hpp>
#include <estoc/kernel/hopper/layout.hpp>

namespace estoc::detail {

struct HopperRules : HopperConvRules {
  static constexpr bool has_clusters = true, has_stream_k = true, has_triangles = true, loads_by_tma = true;

  static constexpr bool takes_inputs(const GemmTraits& traits) {
    return traits.input_bytes() <= 2 || traits.math != Math::exact;
  }

  static constexpr void complete(Config& config, const GemmTraits& traits, int /*shared_limit*/) {
    fill(config.tile.k, traits.inputs_in(128));
  }

  static constexpr Config explicit_config(const KernelSpec& spec, Config config) {
    config.stages = spec.stages;
    return config;
  }

  // Of 32 or 64 bytes. They suit a K that is no longer, since TMA is slow to fill a row up with zeros.
  static constexpr bool allows_short_stages(const GemmTraits& traits) {
    return traits.is_plain() && !traits.is_mixed() && !traits.is_sparse() && traits.math != Math::tf32x3 &&
           traits.a.gathered == Axis::none && traits.a.major == arch::Major::k && traits.b.major == arch::Major::k;
  }

  // Whether an MN-major tf32 operand that has `extent` of the tile can be transposed in registers.
  static constexpr bool can_transpose(const GemmTraits& traits, const Config& config, int extent) {
    const int max_accumulators = 128 * (config.schedule == Schedule::pingpong ? 160 : 256);
    return traits.math == Math::tf32 && !traits.d.takes_two_columns() && traits.ragged == Ragged::none &&
           !traits.has_scales() && (extent == 64 || extent % 128 == 0) &&
           config.tile.m * i64(config.tile.n) <= max_accumulators;
  }

  // wgmma's M comes in 64s and its N in 8s, so any other tile M is swapped onto N. An operand that is sparse, or
  // transposed or decoded in registers, must be the kernel's A, and in wgrad that is x. A column-major result is
  // swapped where the tile allows, so that its subtiles are stored in long rows.
  static constexpr bool swaps_operands(const GemmTraits& traits, const Config& config) {
    using enum arch::Major;
    const TileShape tile = config.tile;
    if (traits.is_sparse()) return true;
    if (traits.is_mixed()) return traits.b.type != traits.input();
    if (traits.d.takes_two_columns()) return false;
    if (traits.conv.exists) return transposes_x(traits);
    const bool transposes_a = traits.a.major == mn && can_transpose(traits, config, tile.m);
    if (transposes_a && traits.repacks_smaller_b) return false;
    if (tile.m % 64 != 0 || (traits.b.major == mn && can_transpose(traits, config, tile.n))) return true;
    if (transposes_a) return false;
    // One wide wgmma reads less shared memory than several of 64 columns.
    const bool is_tall = config.schedule == Schedule::cooperative && tile.m >= 192 && tile.n == 64;
    if (is_tall && traits.input_bytes() == 2 && traits.is_plain() && !traits.d.sinks.exist) return true;
    return traits.d.layout == Layout::column_major && tile.n % 128 == 0;
  }

  // wgmma reads only 16-bit operands MN-major. Of the others, the kernel's A may be transposed in registers.
  static constexpr void choose_majors(GemmTraits& traits, const Config& config) {
    using enum arch::Major;
    const bool swaps = swaps_operands(traits, config), is_16_bit = traits.input_bytes() == 2;
    if (traits.conv.exists) {  // a repack cannot transpose an image's windows
      if (swaps || traits.conv.dy_in_place) traits.a.major = k;
      if (traits.conv.x_in_place) traits.b.major = k;
      if (traits.conv.pass == ConvPass::dgrad && (!is_16_bit || config.tile.n % 64 != 0 || traits.conv.merges_filter()))
        traits.b.major = k;
    } else if (traits.is_mixed() || (traits.is_sparse() && is_16_bit)) {
      const int wide_extent = swaps ? config.tile.m : config.tile.n / (traits.d.gated ? 2 : 1);
      (swaps ? traits.b : traits.a).major = k;
      if (config.tile.k != 64 || wide_extent % 64 != 0) (swaps ? traits.a : traits.b).major = k;
    } else if (!is_16_bit) {
      const bool transposes = can_transpose(traits, config, swaps ? config.tile.n : config.tile.m);
      if (!transposes || swaps) traits.a.major = k;
      if (!transposes || !swaps) traits.b.major = k;
    }
  }

  // Only TMA's stores can add.
  static constexpr void adapt_output(GemmTraits& gemm) {
    gemm.d.accumulates &= gemm.d.aligned && gemm.ragged != Ragged::m && !gemm.listed && !gemm.symmetric;
    gemm.d.light_epilogue |= gemm.d.accumulates;
  }

  // tf32x3 runs as one tf32 GEMM with three times the K, over copies that hold the high and low parts side by side.
  static bool needs_repack(const GemmTraits& gemm, const Config& /*config*/, const InputTraits& input,
                           const LayoutInfo& array) {
    return gemm.math == Math::tf32x3 || array.layout != layout_of(input.major) ||
           array.alignment * size_of(input.type) < 16;
  }
  static i64 kernel_k(const GemmTraits& traits, i64 k) {
    return traits.math == Math::tf32x3 ? 3 * round_up<i64>(k, 4) : k;
  }
  // L2 is fastest at whole cache lines, and slow at parts of a sector.
  static i64 padded_length(const GemmTraits& traits, i64 length) {
    const i64 cache_line = traits.inputs_in(128);
    if (traits.math == Math::tf32x3) return length;
    return round_up<i64>(length,
                         length > 8 * cache_line ? cache_line : traits.inputs_in(length > cache_line ? 32 : 16));
  }

  // cp.async neither rounds to tf32 nor cuts a vector short, and a decoded operand is laid out for TMA.
  static bool gathers(const GemmTraits& gemm, const Config& config, const LayoutInfo& a) {
    return gemm.input_bytes() <= 2 && gemm.a.type == gemm.multiplied(gemm.a.type) &&
           !needs_repack(gemm, config, gemm.a, a) && a.length_alignment * size_of(gemm.a.type) == 16 &&
           (gemm.a.major == arch::Major::k) == (gemm.a.gathered == Axis::rows);
  }

  // A pair, or a block of a row that shares a scale, must lie in the four lanes that have that row.
  static constexpr bool applies_epilogue(const GemmTraits& traits, const Config& config) {
    const OutputSpec& d = traits.d;
    if ((d.interleaved || d.sinks.quantize) && swaps_operands(traits, config)) return false;
    if (d.sinks.quantize && config.tile.n % (scale_block * (d.takes_two_columns() ? 2 : 1)) != 0) return false;
    return !d.sinks.exist || has_whole_pixels(traits.conv);
  }

  static PartialExtents partial_extents(const KernelSpec& spec) { return {16, hopper_layout(spec).subtile.columns}; }

  static std::optional<StoreBox> store_box(const KernelSpec& spec, const SinkSpec& sink) {
    const SubtileShape subtile = hopper_layout(spec).subtile.of_sink(sink);
    return subtile.uses_tma() ? std::optional(StoreBox{subtile.contiguous_extent(), subtile.strided_extent()})
                              : std::nullopt;
  }

  static Varies best_source_access(const KernelSpec& spec) {
    if (spec.d.accumulates) return Varies::added_by_store;
    if (spec.scheduler == SchedulerKind::grouped_n) return Varies::both_ways;  // a tile can start at any column
    const HopperLayout layout = hopper_layout(spec);
    return !layout.subtile.reads_vectors() ? Varies::in_pairs
           : layout.spare_registers        ? Varies::in_registers
                                           : Varies::in_vectors;
  }

  static constexpr const char* refusal(const GemmTraits& gemm, const Config& config) {
    if (const char* reason = gemm.conv.exists ? conv_kernel_refusal(gemm, config) : nullptr) return reason;
    const TileShape tile = config.tile;
    const ClusterShape cluster = config.cluster;
    if (gemm.target != arch::Target::sm90 || !takes_inputs(gemm))
      return config_is_refused(
          "cooperative and pingpong need Hopper, and 8-bit or 16-bit inputs or a math for f32; use multistage");
    if (asks_for_multistage(config))
      return config_is_refused(
          "only multistage has SIMT cores, warps, instruction, alignment, addressing and serial reduction");
    if (tile.m < 8 || tile.m > 256 || tile.n < 8 || tile.n > 256)
      return config_is_refused("tile M and N must lie between 8 and 256");
    if (const char* reason = gemm.is_mixed() || gemm.is_sparse() ? transform_refusal(gemm, config) : nullptr)
      return reason;
    const bool is_short = allows_short_stages(gemm) && (tile.k == gemm.inputs_in(64) || tile.k == gemm.inputs_in(32));
    if (tile.k != gemm.inputs_in(128) && !is_short && !gemm.is_mixed() && !gemm.is_sparse() &&
        !(gemm.conv.exists && gemm.conv.pass != ConvPass::wgrad))
      return config_is_refused(
          "a stage holds 128 bytes of K, so tile K must be 64, or 32 for tf32, or 128 for 8-bit inputs; a plain "
          "product of K-major operands also takes a half or a quarter of that");
    if ((is_integer(gemm.input()) || gemm.d.stores_bytes()) && (tile.m % 16 != 0 || tile.n % 16 != 0))
      return config_is_refused("for integers and 8-bit results, tile M and N must be multiples of 16");
    if (config.reduction == Reduction::cluster &&
        (config.schedule != Schedule::cooperative || cluster != ClusterShape{1, 1} || config.split_k > 8))
      return config_is_refused(
          "a cluster reduction needs the cooperative schedule, cluster (1, 1) and split_k up to 8");
    if (gemm.math == Math::tf32x3 && gemm.ragged == Ragged::k)
      return config_is_refused("groups along K with math tf32x3 need the multistage schedule");
    const int least = gemm.d.stores_bytes() ? 16 : 8;
    const int half = !gemm.d.gated ? least : gemm.b.major == arch::Major::mn ? 64 : greater(8 * cluster.m, least);
    if (gemm.d.takes_two_columns() && !swaps_operands(gemm, config) && (tile.m % 64 != 0 || tile.n % (2 * half) != 0))
      return config_is_refused(
          "with a gate or pairs, tile M must be a multiple of 64, and half of tile N must be a valid tile N");
    if (tile.m % 8 != 0 || tile.n % 8 != 0 || (tile.m % 64 != 0 && tile.n % 64 != 0))
      return config_is_refused("one side of the tile must be a multiple of 64 and the other of 8");
    if (gemm.a.major == arch::Major::mn && tile.m % 64 != 0)
      return config_is_refused("a column-major A needs a tile M that is a multiple of 64");
    if (gemm.b.major == arch::Major::mn && tile.n % 64 != 0 && !gemm.conv.reuses_taps)
      return config_is_refused("a row-major B needs a tile N that is a multiple of 64");
    const auto is_valid_side = [](int side) { return side == 1 || side == 2 || side == 4; };
    if (!is_valid_side(cluster.m) || !is_valid_side(cluster.n) || cluster.m * cluster.n > 8)
      return config_is_refused("each side of the cluster must be 1, 2 or 4, with at most 8 blocks in all");
    if (tile.m % (8 * cluster.n) != 0 || tile.n % (8 * cluster.m) != 0)
      return config_is_refused("tile M must be a multiple of 8 * cluster N, and tile N of 8 * cluster M");
    if (hopper_layout(oriented_spec(Family::hopper, gemm, config, swaps_operands(gemm, config))).accumulator_registers >
        208)
      return config_is_refused("the accumulators need over 208 registers a thread; use a smaller tile, or cooperative");
    return nullptr;
  }

  static constexpr KernelSpec spec(const GemmTraits& gemm, const Config& config) {
    KernelSpec spec = oriented_spec(Family::hopper, gemm, config, swaps_operands(gemm, config));
    if (spec.a.bytes() == 4 && spec.a.major == arch::Major::mn) spec.a.transform = OperandTransform::transpose;
    // The count of slices is a run-time value, up to what the reduce buffer holds.
    if (spec.scheduler == SchedulerKind::cluster_split_k)
      spec.max_slices = has_own_reduce_buffer(spec.tile) && config.split_k <= 4 ? 4 : 8;
    if (spec.stages == 0) spec.stages = hopper_layout(spec).stages;
    // A config's stages are those that its operands have room for, so block scales may take the place of one.
    if (const HopperLayout layout = hopper_layout(spec); layout.scales.exists() && spec.stages > 2) {
      const int excess = layout.shared_bytes - hopper_shared_bytes;
      if (excess > 0 && excess <= spec.stages * layout.scales.bytes_per_stage()) --spec.stages;
    }
    return gemm.reuses_kernels && !gemm.conv.exists && !gemm.is_grouped_or_listed() ? reusable_spec(spec, config)
                                                                                    : spec;
  }

  static constexpr BlockResources resources(const KernelSpec& spec) {
    const HopperLayout layout = hopper_layout(spec);
    return {layout.threads, layout.shared_bytes, layout.tile_warps, layout.accumulator_registers, layout.promoted};
  }

  static int resident_clusters(int cluster_blocks, const DeviceLimits& limits) {
    return limits.resident_blocks(cluster_blocks) / cluster_blocks;
  }
  static StreamKPartition partition(const TiledGemm& tiled, const DeviceLimits& limits) {
    return stream_k_partition(tiled, resident_clusters(tiled.cluster_blocks(), limits));
  }

  static WorkDistribution distribute(const TiledGemm& tiled, const KernelSpec& spec, const DeviceLimits& limits) {
    WorkDistribution work = distribute_tiles(tiled, spec);
    if (spec.scheduler == SchedulerKind::stream_k) work.stream_k = partition(tiled, limits);
    return work;
  }

  // A GEMM with an MN-major A is most often a weight gradient too.
  static bool is_like_wgrad(const KernelSpec& spec) {
    return spec.a.major == arch::Major::mn || spec.a.source == OperandSource::channels_first;
  }

  static LaunchShape launch_shape(const KernelSpec& spec, const WorkDistribution& work, const DeviceLimits& limits) {
    const TileOrder& order = work.order;
    const BlockResources block = resources(spec);
    const bool is_split = order.slices.value > 1, splits_in_cluster = spec.scheduler == SchedulerKind::cluster_split_k;
    const u32 blocks = order.cluster.blocks(), resident = resident_clusters(int(blocks), limits);
    // Blocks that start early land on scattered SMs, but the tiles of a wgrad's slice share their loads only within a
    // GPC.
    const bool must_stay_close = is_like_wgrad(spec) && is_split && order.tiles() > 1 && !splits_in_cluster;
    LaunchShape shape{.block = {u32(block.threads)},
                      .cluster = blocks,
                      .shared_bytes = u32(block.shared_bytes),
                      .dependent = !must_stay_close};
    if (splits_in_cluster && is_split) {
      shape.cluster = order.slices.value;
      shape.grid.x = order.units;
    } else if (spec.scheduler == SchedulerKind::stream_k) {
      shape.grid.x = blocks * stream_k_clusters(work.stream_k, int(resident));
    } else {
      shape.grid.x =
          blocks * (spec.conv.stride_phases ? std::min(resident, order.units) : persistent_clusters(work, resident));
    }
    return shape;
  }

 private:
  static constexpr const char* transform_refusal(const GemmTraits& gemm, const Config& config) {
    if (const char* reason = decoding_refusal(gemm, config.tile)) return reason;
    const KernelSpec kernel = oriented_spec(Family::hopper, gemm, config, swaps_operands(gemm, config));
    if (gemm.is_sparse() && config.tile.k < gemm.inputs_in(128))
      return config_is_refused("with a sparse weight of 8 bits, tile K must be 128 or 256");
    if (kernel.tile.m % 64 != 0)
      return config_is_refused("the tile's side along the narrow or sparse operand must be a multiple of 64");
    if (gemm.d.gated && kernel.swapped && hopper_layout(kernel).m_tiles % 2 != 0)
      return config_is_refused("with a gate and a narrow or sparse b, tile N must be 256, or 128 with pingpong");
    // The two halves of B lie one after the other, which matches a whole tile only within one swizzle pattern.
    if (gemm.d.gated && !kernel.swapped && config.tile.k != 64)
      return config_is_refused("with a gate and a narrow a, tile K must be 64");
    return nullptr;
  }

  static constexpr const char* conv_kernel_refusal(const GemmTraits& gemm, const Config& config) {
    if (gemm.math == Math::tf32x3)
      return config_is_refused("a convolution with math tf32x3 needs the multistage schedule");
    if (swaps_operands(gemm, config) && !can_transpose(gemm, config, config.tile.n))
      return config_is_refused("wgrad with tf32 needs a tile N of 64, 128 or 256, and registers to spare");
    if (config.tile.m % 64 != 0) return config_is_refused("a convolution's tile M must be a multiple of 64");
    const i64 bytes = i64(config.tile.k) * gemm.input_bytes(), taps = gemm.conv.reuses_taps ? reused_taps : 1;
    if (gemm.conv.pass != ConvPass::wgrad && (bytes < 1 || bytes % (32 * taps) != 0 || bytes > 128 * taps))
      return config_is_refused(
          "tile K must be 32, 64, 96 or 128 bytes, or three times that for a filter 3 wide that can reuse its taps");
    return nullptr;
  }

  // One kernel for several configs, so that a layer needs few for all its values of M. A large tile takes its cluster's
  // shape at run time. A small one that has room for a reduce buffer serves both with and without a cluster split.
  static constexpr KernelSpec reusable_spec(const KernelSpec& spec, const Config& config) {
    if (spec.scheduler == SchedulerKind::cluster_split_k) return spec;
    KernelSpec reusable = spec;
    if (is_large_tile(spec.tile)) reusable.cluster = {};
    if (!has_own_reduce_buffer(spec.tile) || spec.scheduler != SchedulerKind::persistent || config.split_k > 1 ||
        spec.pingpong || spec.cluster != ClusterShape{1, 1})
      return reusable;
    reusable.scheduler = SchedulerKind::cluster_split_k;
    reusable.max_slices = 4;
    return hopper_layout(reusable).shared_bytes <= hopper_shared_bytes ? reusable : spec;
  }

  // Fewer clusters than fit can be faster.
  static u32 persistent_clusters(const WorkDistribution& work, u32 resident) {
    const TileOrder& order = work.order;
    const u32 waves = ceil_div(order.units, resident);
    if (waves <= 1) return order.units;
    // If the grid shares a factor with the period of the tile order, the same blocks get all the light tiles. With
    // bands of one row the order is serpentine, so it repeats every two rows.
    const bool batched = order.batches.value > 1;
    const bool shares_period = batched ? std::gcd(resident, order.units_per_matrix.value) > 1
                                       : order.band_rows.value == 1 && std::gcd(resident, 2 * order.columns) > 2;
    if (work.uneven && shares_period && resident > 1 &&
        ceil_div(order.units, resident - 1) <= waves + waves / (batched ? 16 : 64))
      return resident - 1;
    // A wave of whole columns of a band shares the most in L2.
    const u32 whole_columns = resident - resident % order.band_rows.value;
    const bool costs_nothing =
        resident - whole_columns <= resident / 32 && ceil_div(order.units, whole_columns) == waves;
    return costs_nothing ? whole_columns : resident;
  }
};

}  // namespace estoc::detail
