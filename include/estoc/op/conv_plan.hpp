// Host only: the kernels and the workspace that a convolution needs under one config.
#pragma once

#include <bit>

#include <estoc/op/gemm_plan.hpp>
#include <estoc/op/image_forms.hpp>
#include <estoc/op/implicit_gemm.hpp>

namespace estoc::detail {

inline void check_gpu_extents(const ConvShape& given) {
  const ConvShape shape = reduced(given);
  // With room for what the kernels round up.
  const auto padded = [](const ConvAxis& axis) {
    return double(std::max(axis.size + axis.stride, axis.outputs()) + reused_taps);
  };
  const double pixels =
      double(shape.images) * double(std::max(shape.h.size + shape.h.stride - 1, shape.h.outputs())) * padded(shape.w);
  const double channels = double(shape.groups) * double(std::max(shape.channels, shape.filters));
  const double depth = double(shape.taps()) * double(round_up(tap_channels(shape), 512LL));
  const double filter_taps = double(shape.groups) * double(shape.filters) * double(shape.taps());
  const i64 spread = shape.pass != ConvPass::dgrad
                         ? 0
                         : std::max(shape.h.stride * shape.h.dilation, shape.w.stride * shape.w.dilation);
  if (std::max({pixels, channels, depth, filter_taps}) > max_gpu_extent || spread >= 1 << 30)
    raise<ArgumentError>(
        "a convolution of x ", shape.x_extents(), " and w ", shape.w_extents(),
        ", channels last, is too large for one GPU call, which takes under 2^31 pixels, and taps times "
        "channels, and for dgrad a stride times dilation under 2^30; split it");
}

constexpr int most_masked_taps = 32;

inline bool is_depthwise(const ConvShape& shape) { return shape.channels == 1 && shape.filters == 1; }

// The most elements that one access may take. Only a last group could be padded to more.
inline int group_alignment(const ConvShape& shape, int widest) {
  if (shape.groups == 1) return widest;
  return power_of_two_in(int((shape.channels | (shape.pass == ConvPass::fprop ? 0 : shape.filters)) % widest) + widest,
                         widest);
}

inline Addressing default_addressing(const ConvShape& shape, const Config& config) {
  if (shape.pass == ConvPass::wgrad) return Addressing::optimized;
  const i64 channels = tap_channels(shape), packed = round_up<i64>(channels, std::max(config.alignment, 1));
  if (shape.taps() > 1 && 4 * round_up<i64>(channels, std::max(config.tile.k, 1)) > 5 * packed)
    return packed == config.alignment ? Addressing::fixed_channels : Addressing::few_channels;
  return std::max(shape.h.taps, shape.w.taps) <= most_masked_taps ? Addressing::optimized : Addressing::analytic;
}

inline void complete_depthwise(KernelSpec& spec, const ConvForms& forms) {
  const ConvShape& shape = forms.shape;
  const auto stencil = [](const ConvAxis& axis) {
    return StencilAxis{int(axis.taps), int(axis.stride), int(axis.dilation)};
  };
  spec.variant.conv.h = stencil(shape.h);
  spec.variant.conv.w = stencil(shape.w);
  const i64 tap_registers = shape.taps() * size_of(spec.inputs.sum()) / 4;
  fill(spec.config.alignment, std::min(forms.image_alignment, tap_registers <= 16 ? 4 : tap_registers <= 50 ? 2 : 1));
  fill(spec.config.tile.k, 1);
}

inline bool has_stride_phases(const ConvShape& shape) {
  return shape.pass == ConvPass::dgrad && shape.h.stride * shape.w.stride > 1;
}

inline bool can_reuse_taps(const ConvShape& shape) {
  return shape.w.taps == reused_taps && shape.w.stride == 1 && shape.w.dilation == 1 && !has_stride_phases(shape);
}

// The sums that a kernel leaves have their groups side by side, and only their rows are padded.
inline bool has_aligned_sums(const ConvShape& shape, const KernelSpec& spec) {
  const i64 columns = shape.pass == ConvPass::dgrad ? shape.channels : shape.filters;
  return shape.pass == ConvPass::wgrad || shape.groups == 1 || columns * size_of(spec.inputs.sum()) % 16 == 0;
}

// Like `completed`, and with the variant that the shape and the config call for.
inline KernelSpec completed(KernelSpec spec, const ConvForms& forms, int shared_limit) {
  const ConvShape& shape = forms.shape;
  Config& config = spec.config;
  ConvVariant& conv = spec.variant.conv;
  const bool wgrad = shape.pass == ConvPass::wgrad;
  if (config.schedule == Schedule::multistage) {
    // Few channels are not padded to a wider access than they need.
    const int needed = int(std::bit_ceil(u64(std::clamp<i64>(tap_channels(shape), spec.inputs.in_bytes(4), 16))));
    const int widest = group_alignment(shape, std::min(spec.inputs.in_bytes(16), needed));
    fill(config.alignment, power_of_two_in(config.tile.m | config.tile.n | config.tile.k | widest, widest));
  }
  spec = completed(spec, shared_limit);
  if (config.schedule == Schedule::depthwise) {
    complete_depthwise(spec, forms);
    conv.leaves_sums = wgrad;
    spec.aligned_output = true;
    return spec;
  }
  if (config.schedule == Schedule::multistage && config.addressing == Addressing::automatic)
    config.addressing = default_addressing(shape, config);
  conv.stride_phases = has_stride_phases(shape);
  // In wgrad three taps are a tile's width. The positions that they add to each row must be few.
  const bool asked = wgrad ? config.tile.n == reused_taps * 64 && shape.channels > 16 && shape.channels <= 64 &&
                                 shape.w.outputs() >= 16
                           : config.tile.k == reused_taps * spec.inputs.in_bytes(128);
  conv.reuses_taps = spec.uses_wgmma() && can_reuse_taps(shape) && asked;
  conv.overlaps_stages = shape.pass == ConvPass::fprop && unfolds(shape, spec) && unfolded_overlap(shape, spec) != 0;
  conv.leaves_sums = !forms.writes_matrices ||
                     (wgrad && (unfolds(shape, spec) || ImplicitGemm(shape, spec).n != shape.taps() * shape.channels));
  if (spec.leaves_sums()) spec.aligned_output = has_aligned_sums(shape, spec);
  return spec;
}

// Why a kernel that can be built cannot serve this shape, or null. For a completed spec.
inline const char* refusal(const KernelSpec& spec, const ConvForms& conv, const GemmForms& forms) {
  const ConvShape& shape = conv.shape;
  const Config& config = spec.config;
  if (config.schedule == Schedule::depthwise) {
    if (!is_depthwise(shape)) return "the depthwise schedule needs one channel and one filter in each group";
    if (config.split_k > 1 && shape.pass != ConvPass::wgrad) return "the depthwise schedule splits only wgrad";
    return config.alignment <= conv.image_alignment ? nullptr : "the channels of x and y lack that alignment";
  }
  if (spec.uses_wgmma()) {
    if (group_alignment(shape, spec.inputs.in_bytes(128)) != spec.inputs.in_bytes(128) ||
        group_alignment(shape, 8) != 8)
      return "TMA needs groups whose channels fill whole lines of 128 bytes; use multistage";
    if (spec.variant.conv.reuses_taps && !can_reuse_taps(shape))
      return "three taps in a stage need a filter 3 wide, with no stride or dilation along W, and in dgrad no stride";
    if (swaps_operands(spec) && forms.a.alignment == 0)
      return "wgrad with tf32 on wgmma needs a dy whose pixels have one stride, as channels-last has; use multistage";
    if (!ImplicitGemm(shape, spec).suits_tma())
      return "TMA takes strides up to 8, windows up to 256 wide, and paddings and overhangs up to 127; use multistage";
    return nullptr;
  }
  if (group_alignment(shape, config.alignment) != config.alignment)
    return "the alignment must divide the channels of a group";
  if (config.addressing == Addressing::fixed_channels && tap_channels(shape) > config.alignment)
    return "fixed_channels needs all the channels of a tap in one access; use few_channels";
  if (config.addressing == Addressing::optimized && shape.pass != ConvPass::wgrad &&
      std::max(shape.h.taps, shape.w.taps) > most_masked_taps)
    return "optimized addressing takes up to 32 taps along each axis; use analytic";
  return nullptr;
}

// The sums of one slice, as the rows of one matrix.
struct SumsShape {
  i64 rows, pitch;

  SumsShape(const ConvShape& shape, const KernelSpec& kernel) {
    const Dims d = shape.d_extents();
    const bool wgrad = shape.pass == ConvPass::wgrad;
    rows = wgrad ? d[0] : d[0] * d[1] * d[2];
    pitch = kernel.config.schedule == Schedule::depthwise
                ? shape.taps()
                : round_up<i64>(wgrad ? ImplicitGemm(shape, kernel).n : d[3], 16 / size_of(kernel.inputs.sum()));
  }
};

// For a completed spec.
inline GemmPlan plan_steps(const ConvForms& conv, const GemmForms& forms, const KernelSpec& wanted,
                           int multiprocessors) {
  const ConvShape& shape = conv.shape;
  const Config& config = wanted.config;
  const ImplicitGemm product(shape, wanted);
  const bool depthwise = config.schedule == Schedule::depthwise;
  GemmPlan plan{.kernel = kernel_for(wanted),
                .slices = depthwise && product.k != 0 ? config.split_k : slice_count(product.k, wanted),
                .swizzle = config.swizzle,
                .finishes = product.k == 0 || wanted.leaves_sums()};
  if (product.k == 0) return plan;
  const auto copy_bytes = [&](i64 lines, i64 length) {
    return round_up(lines * round_up(length * wanted.inputs.bytes(), 16LL), 256LL);
  };
  const auto array_bytes = [&](const Dims& extents) {
    return copy_bytes(extents[0] * extents[1] * extents[2], extents[3]);
  };
  const Repacking repacks = repacking_for(plan.kernel, forms);
  if (repacks.a)
    plan.a_bytes =
        swaps_operands(wanted) ? copy_bytes(shape.groups * shape.filters, product.k) : array_bytes(shape.a_extents());
  if (repacks.b)
    plan.b_bytes = plan.kernel.b == forms.b.layout
                       ? array_bytes(shape.b_extents())
                       : copy_bytes(shape.channels * shape.taps(), shape.groups * shape.filters);
  plan.unfolds = unfolds(shape, wanted);
  if (plan.unfolds) {
    const bool fprop = shape.pass == ConvPass::fprop;
    const i64 pixels = shape.images * shape.h.outputs() * unfolded_width(shape.w);
    (fprop ? plan.a_bytes : plan.b_bytes) =
        copy_bytes(1, pixels * unfolded_pitch(shape, wanted) + unfolded_overlap(shape, wanted));
    if (fprop) plan.b_bytes = copy_bytes(shape.filters, product.shape.channels);
  }
  if (!depthwise)
    plan.reserve_for_tiles(double(product.stride_phases) * tile_count(shape.groups, product.m, product.n, config.tile));
  plan.share_out(shape.groups, product.m, product.n, product.k, multiprocessors);
  if (const SumsShape sums(shape, wanted); plan.finishes)
    plan.sum_bytes = plan.slices_to_finish() * sums.rows * sums.pitch * size_of(wanted.inputs.sum());
  return plan;
}

}  // namespace estoc::detail
