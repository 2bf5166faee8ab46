// Everything that a product's kernel is compiled for, but the epilogue. Plain C++, for the host too.
#pragma once

#include <estoc/arch/types.hpp>
#include <estoc/core/config.hpp>
#include <estoc/operand/matrix_argument.hpp>

namespace estoc::detail {

struct Inputs {
  DType a, b;  // of one size
  Math math;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int bytes() const { return size_of(a); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int in_bytes(int count) const { return count / bytes(); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr DType sum() const { return sum_type(a); }
  // What the tensor cores take an operand for.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr DType multiplied(DType type) const {
    return type == DType::f32 && math != Math::exact ? DType::tf32 : type;
  }
  // Tensor cores truncate as they add. Where that would show, their sums move to ordinary ones after every stage.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool promoted() const {
    return math == Math::tf32x3 || (math == Math::exact && bytes() == 1 && !is_integer(a));
  }
  bool operator==(const Inputs&) const = default;
};

struct StencilAxis {
  int taps = 0, stride = 0, dilation = 0;
  bool operator==(const StencilAxis&) const = default;
};

struct ConvVariant {
  bool on = false;
  ConvPass pass = ConvPass::fprop;
  bool stride_phases = false;  // dgrad with a stride: each stride phase of a pixel's place has taps of its own
  bool reuses_taps = false;    // one load serves three taps along W
  bool leaves_sums = false;    // for a second kernel to apply the epilogue and store
  StencilAxis h{}, w{};        // for the depthwise kernel alone
  // The image's last stage of K repeats part of the one before, and the filter has zeros there.
  bool overlaps_stages = false;

  // Whether the rows of a tile are other than the result's pixels, one after another.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool scatters() const {
    return stride_phases || (reuses_taps && pass != ConvPass::wgrad);
  }
  // Whether the kernel multiplies real values by zeros that belong to no window.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool has_extra_terms() const {
    return pass == ConvPass::dgrad || (reuses_taps && pass == ConvPass::wgrad) || overlaps_stages;
  }
  bool operator==(const ConvVariant&) const = default;
};

// How a product departs from a plain batch of them.
struct Variant {
  bool gated = false, listed = false;
  Ragged ragged = Ragged::none;
  BlockScaling scales_a{}, scales_b{};
  ConvVariant conv{};

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool has_scales() const { return scales_a.exists() || scales_b.exists(); }
  bool operator==(const Variant&) const = default;
};

struct KernelSpec {
  Config config;
  arch::Target target;
  Inputs inputs;
  DType output;
  Layout a, b, d;
  bool aligned_output;
  bool light_epilogue;  // it leaves enough registers to hold a finished tile beside the next one's sums
  Variant variant{};

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool uses_wgmma() const {
    return config.schedule == Schedule::cooperative || config.schedule == Schedule::pingpong;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr arch::Major a_major() const {
    return a == Layout::row_major ? arch::Major::k : arch::Major::mn;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr arch::Major b_major() const {
    return b == Layout::column_major ? arch::Major::k : arch::Major::mn;
  }
  // Whether a second kernel adds up the slices and applies the epilogue.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool leaves_sums() const {
    return variant.conv.leaves_sums || (config.split_k > 1 && config.reduction == Reduction::parallel);
  }
  // wgmma runs tf32x3 as one product of three times the depth, over copies that hold the parts side by side.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool splits_floats() const {
    return uses_wgmma() && inputs.math == Math::tf32x3;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr i64 depth_for(i64 k) const {
    return splits_floats() ? 3 * round_up<i64>(k, 4) : k;
  }
  bool operator==(const KernelSpec&) const = default;
};

ESTOC_HOST_DEVICE constexpr bool wgmma_takes(Inputs inputs) {
  return inputs.bytes() <= 2 || inputs.math != Math::exact;
}

// Whether each stage is summed apart. On mma.sync, tf32x3 does that within each instruction.
ESTOC_HOST_DEVICE constexpr bool is_promoted(const KernelSpec& spec, bool simt) {
  return spec.variant.has_scales() ||
         (spec.inputs.promoted() && !simt && (spec.uses_wgmma() || spec.inputs.bytes() == 1));
}

// Whether a config sets something that only the multistage kernel has.
ESTOC_HOST_DEVICE constexpr bool asks_for_multistage(const Config& config) {
  return config.cores == Cores::simt || config.warps != WarpCount{} || config.instruction != TileShape{} ||
         config.alignment != 0 || config.reduction == Reduction::serial || config.addressing != Addressing::automatic;
}

// Whether wgmma can take tf32 that is stored across K, as the operand that has `rows` of the tile. It must then pass
// through registers, and so must not need too many.
ESTOC_HOST_DEVICE constexpr bool turns_in_registers(const KernelSpec& spec, int rows) {
  const Config& config = spec.config;
  return spec.inputs.math == Math::tf32 &&
         spec.variant == Variant{.listed = spec.variant.listed, .conv = spec.variant.conv} &&
         (rows == 64 || rows % 128 == 0) &&
         config.tile.m * config.tile.n <= 128 * (config.schedule == Schedule::pingpong ? 160 : 256);
}

// wgmma's rows come in 64s and its columns in 8s, so a small M goes on the columns. A column-major result is also
// computed as the transposed product where the tile allows, since its subtiles then leave in whole lines. The GEMV
// kernel streams its B. An operand that is turned in registers must be A, and in wgrad those are the windows.
ESTOC_HOST_DEVICE constexpr bool swaps_operands(const KernelSpec& spec) {
  const TileShape tile = spec.config.tile;
  if (spec.config.schedule == Schedule::gemv) return tile.m != 1;
  if (!spec.uses_wgmma() || spec.variant.gated) return false;
  if (spec.variant.conv.on) return spec.variant.conv.pass == ConvPass::wgrad && spec.inputs.bytes() == 4;
  if (tile.m % 64 != 0 || (spec.b_major() == arch::Major::mn && turns_in_registers(spec, tile.n))) return true;
  if (spec.a_major() == arch::Major::mn && turns_in_registers(spec, tile.m)) return false;
  return spec.d == Layout::column_major && tile.n % 128 == 0;
}

}  // namespace estoc::detail
