// Host only: the rules of a kernel family, with the answers that most families give. Each family's rules.hpp derives
// from CommonRules, replaces what differs, and adds:
//
//   refusal(gemm, config)                why no kernel can be built, or null
//   spec(gemm, config)                   the KernelSpec
//   resources(spec)                      what a block needs
//   distribute(tiled, spec, limits)      the order of the tiles
//   launch_shape(spec, work, limits)     the grid
//
// `traits` are the caller's, and `gemm` those of the main kernel, after any repack; see `main_gemm` in
// kernel/families.hpp. What is constexpr serves the templates at compile time.
#pragma once

#include <estoc/epilogue/fused_arguments.hpp>
#include <estoc/kernel/tiled_gemm.hpp>
#include <estoc/spec/device_limits.hpp>

namespace estoc::detail {

// For a field of a config that the caller may have left at zero.
constexpr void fill(int& field, int value) { field = field != 0 ? field : value; }

// Not constexpr on purpose: in a constant expression the compiler stops at this call, and quotes the line with the
// reason.
inline const char* config_is_refused(const char* reason) { return reason; }

// Whether a config sets something that only the multistage family has.
constexpr bool asks_for_multistage(const Config& config) {
  return config.cores == Cores::simt || config.warps != WarpCount{} || config.instruction != TileShape{} ||
         config.alignment != 0 || config.reduction == Reduction::serial || config.addressing != Addressing::automatic;
}

// A decoder takes `packed_k` at a time, and a stage has whole blocks of scales or lies within one.
constexpr const char* decoding_refusal(const GemmTraits& gemm, TileShape tile) {
  if (tile.k != packed_k && tile.k != 2 * packed_k && tile.k != 4 * packed_k)
    return config_is_refused("with mixed inputs, or quantized or sparse weights, tile K must be 64, 128 or 256");
  if (gemm.b.packing.exists && tile.n % (packed_rows * (gemm.d.gated ? 2 : 1)) != 0)
    return config_is_refused(
        "with quantized or sparse weights, tile N must be a multiple of 16, and of 32 with a gate");
  return nullptr;
}

struct BlockResources {
  int threads, shared_bytes;
  int tile_warps = 0;             // that hold one tile's accumulators
  int accumulator_registers = 0;  // of each thread, in the tiled families
  bool promoted = false;
  int blocks_per_sm = 1;  // that the compiler must leave registers for
};

// The box of a TMA store of the result: `rows` rows or columns of `length` contiguous elements.
struct StoreBox {
  int length, rows;
};

// The most elements, up to `widest`, that one access can take without crossing into the next group. With one group the
// channels can be padded instead.
inline int group_alignment(const ConvShape& shape, int widest) {
  if (shape.groups == 1) return widest;
  return power_of_two_in(int((shape.channels | (shape.pass == ConvPass::fprop ? 0 : shape.filters)) % widest) + widest,
                         widest);
}

struct CommonRules {
  static constexpr bool has_clusters = false, has_stream_k = false, has_triangles = false, loads_by_tma = false;
  // Whether the kernel sees a convolution's result as one matrix for each group, and not as images.
  static constexpr bool writes_matrices = true;
  static constexpr int partial_sums_alignment = 16;  // of their rows, in bytes

  // Defaults. The schedule, and the tile's M and N, come from the planner or the template.

  static constexpr void complete(Config& /*config*/, const GemmTraits& /*traits*/, int /*shared_limit*/) {}
  // Before `complete`, and after it.
  static void start_conv_config(Config& /*config*/, const GemmTraits& /*traits*/, const ConvInfo& /*conv*/) {}
  static void finish_conv_config(Config& /*config*/, const ConvShape& /*shape*/) {}
  // Also names what `spec` would choose, so that a stored config means one kernel.
  static constexpr Config explicit_config(const KernelSpec& /*spec*/, const Config& config) { return config; }

  // Operands and result.

  // A major that differs from the array's means a repack.
  static constexpr void choose_majors(GemmTraits& /*traits*/, const Config& /*config*/) {}
  // Where a kernel is the same with either value of a field, one value serves, which saves compiling.
  static constexpr void adapt_output(GemmTraits& gemm) {
    gemm.d.light_epilogue = true;
    gemm.d.accumulates = false;
  }
  static bool needs_repack(const GemmTraits& /*gemm*/, const Config& config, const InputTraits& input,
                           const LayoutInfo& array) {
    return array.alignment == 0 || (config.alignment > 1 && (array.layout != layout_of(input.major) ||
                                                             array.length_alignment < config.alignment));
  }
  // Of a row of a repacked operand, in elements.
  static i64 padded_length(const GemmTraits& /*traits*/, i64 length) { return length; }
  static i64 kernel_k(const GemmTraits& /*traits*/, i64 k) { return k; }
  // Whether its own loads can gather A. Otherwise a repack does.
  static bool gathers(const GemmTraits& /*gemm*/, const Config& /*config*/, const LayoutInfo& /*a*/) { return false; }
  // Whether it can expand a complex B in registers. Otherwise a repack does.
  static constexpr bool expands_complex(const GemmTraits& /*traits*/, const Config& /*config*/) { return false; }
  // Whether it can apply this epilogue. Otherwise it leaves its accumulators to splitk_reduce.
  static constexpr bool applies_epilogue(const GemmTraits& traits, const Config& /*config*/) {
    return !traits.d.sinks.exist;
  }
  static PartialExtents partial_extents(const KernelSpec& /*spec*/) { return {1, 1}; }
  static std::optional<StoreBox> store_box(const KernelSpec& /*spec*/, const SinkSpec& /*sink*/) { return {}; }
  // The best way in which its writer can read an epilogue's source that is a whole, aligned matrix.
  static Varies best_source_access(const KernelSpec& /*spec*/) { return Varies::both_ways; }

  // Convolutions.

  static ConvSpec conv_spec(const GemmTraits& traits, const Config& config, const ConvInfo& info) {
    const ConvShape& shape = info.shape;
    ConvSpec conv = traits.conv;
    conv.stencil = {};
    conv.addressing = config.addressing;
    conv.stride_phases = shape.has_stride_phases();
    if (traits.d.layout == Layout::column_major) conv.pixel_vector = info.pixel_alignments[2];
    // A stride phase has whole rows of the result, or single pixels.
    if (conv.stride_phases)
      conv.pixel_vector = int(std::gcd(conv.pixel_vector, shape.w().stride == 1 ? shape.w().size : 1));
    return conv;
  }
  static ImplicitGemm implicit_gemm(const GemmTraits& traits, const Config& /*config*/, const ConvShape& shape) {
    return {shape, traits.conv, 1};
  }
  // In wgrad, padded, unfolded or merged channels leave gaps between the taps that d does not have.
  static bool epilogue_in_reduce(const ConvInfo& conv, const ImplicitGemm& implicit) {
    const ConvShape& shape = conv.shape;
    return !conv.result_is_matrices || (shape.pass == ConvPass::wgrad &&
                                        (implicit.unfolding.exists() || implicit.n != shape.taps() * shape.channels));
  }
  // Why a kernel that can be built cannot serve this convolution, or null.
  static const char* conv_refusal(const ProblemSignature& /*signature*/, const TiledGemm& /*tiled*/) { return nullptr; }

  // Grid.

  static int slices(const TiledGemm& tiled) { return tiled.slices(); }

 protected:
  // Only then is each row of the implicit GEMM one pixel, with all the channels of a group.
  static constexpr bool has_whole_pixels(const ConvSpec& conv) {
    return conv.pass != ConvPass::wgrad && !conv.stride_phases && !conv.merges_filter();
  }

  static constexpr SchedulerKind scheduler_for(const GemmTraits& gemm, const Config& config, bool swapped) {
    using enum SchedulerKind;
    if (gemm.listed) return list;
    if (config.reduction == Reduction::stream_k) return stream_k;
    if (config.split_k > 1 && config.reduction == Reduction::serial) return serial_split_k;
    if (config.split_k > 1 && config.reduction == Reduction::cluster) return cluster_split_k;
    if (gemm.ragged == Ragged::m) return swapped ? grouped_n : grouped_m;
    return gemm.ragged == Ragged::k ? grouped_k : persistent;
  }

  // In the caller's orientation.
  static constexpr OperandSpec operand_spec(const GemmTraits& gemm, bool is_a) {
    using enum OperandSource;
    const InputTraits& input = is_a ? gemm.a : gemm.b;
    const ConvSpec& conv = gemm.conv;
    const bool wgrad = conv.pass == ConvPass::wgrad;
    const OperandSource in_gemm = !is_a && gemm.d.gated             ? gate_up
                                  : input.gathered == Axis::rows    ? gathered_rows
                                  : input.gathered == Axis::columns ? gathered_k
                                                                    : matrix;
    const OperandSource in_wgrad = input.major == arch::Major::k ? channels_first
                                   : is_a && !conv.dy_by_im2col  ? matrix
                                                                 : im2col_k;
    return {.stored = input.type,
            .multiplied = gemm.multiplied(input.type),
            .major = input.major,
            .source = !conv.exists ? in_gemm
                      : wgrad      ? in_wgrad
                      : is_a       ? im2col
                                   : filter,
            .transform = !is_a && input.is_complex                       ? OperandTransform::complex
                         : input.packing.is_sparse()                     ? OperandTransform::sparse
                         : gemm.is_mixed() && input.type != gemm.input() ? OperandTransform::decode
                                                                         : OperandTransform::none,
            .taps = conv.reuses_taps && !(wgrad && is_a) ? reused_taps : 1,
            .scales = input.scales,
            .packing = input.packing};
  }

  static constexpr KernelSpec oriented_spec(Family family, const GemmTraits& gemm, const Config& config, bool swapped) {
    OutputSpec d = gemm.d;
    if (swapped) d.layout = transposed(d.layout);
    const TileShape tile = config.tile;
    return {.family = family,
            .target = gemm.target,
            .swapped = swapped,
            .a = operand_spec(gemm, !swapped),
            .b = operand_spec(gemm, swapped),
            .d = d,
            .math = gemm.math,
            .conv = gemm.conv,
            .symmetric = gemm.symmetric,
            .tile = swapped ? TileShape{tile.n, tile.m, tile.k} : tile,
            .cluster = swapped ? ClusterShape{config.cluster.n, config.cluster.m} : config.cluster,
            .stages = config.stages,
            .pingpong = config.schedule == Schedule::pingpong,
            .scheduler = scheduler_for(gemm, config, swapped),
            .max_slices = 0,
            .cores = config.cores,
            .warps = config.warps,
            .instruction = config.instruction,
            .alignment = config.alignment};
  }
};

}  // namespace estoc::detail
