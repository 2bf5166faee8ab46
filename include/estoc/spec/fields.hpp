// Host only: the fields of a Config and of a KernelSpec, by name. Code that stores, prints or binds one walks these
// tables, and so depends on no field's position.
#pragma once

#include <concepts>
#include <type_traits>

#include <estoc/spec/gemm_traits.hpp>

namespace estoc::detail {

template <class T, class... Structs>
concept OneOf = (std::same_as<std::remove_const_t<T>, Structs> || ...);

// Each calls visit(name, field) in the order of declaration. A field is a number, an enumeration or another such
// struct.
constexpr void for_each_field(OneOf<TileShape, WarpCount> auto& shape, auto&& visit) {
  visit("m", shape.m);
  visit("n", shape.n);
  visit("k", shape.k);
}

constexpr void for_each_field(OneOf<ClusterShape> auto& shape, auto&& visit) {
  visit("m", shape.m);
  visit("n", shape.n);
}

constexpr void for_each_field(OneOf<Config> auto& config, auto&& visit) {
  visit("tile", config.tile);
  visit("cluster", config.cluster);
  visit("stages", config.stages);
  visit("schedule", config.schedule);
  visit("split_k", config.split_k);
  visit("reduction", config.reduction);
  visit("swizzle", config.swizzle);
  visit("cores", config.cores);
  visit("warps", config.warps);
  visit("instruction", config.instruction);
  visit("alignment", config.alignment);
  visit("addressing", config.addressing);
}

constexpr void for_each_field(OneOf<BlockScaling> auto& scales, auto&& visit) {
  visit("width", scales.width);
  visit("type", scales.type);
}

constexpr void for_each_field(OneOf<Packing> auto& packing, auto&& visit) {
  visit("exists", packing.exists);
  visit("format", packing.format);
  visit("group", packing.group);
  visit("has_scales", packing.has_scales);
  visit("scale_type", packing.scale_type);
  visit("has_zero_points", packing.has_zero_points);
}

constexpr void for_each_field(OneOf<GatherSpec> auto& gather, auto&& visit) {
  visit("from", gather.from);
  visit("to", gather.to);
  visit("scales", gather.scales);
  visit("reorders", gather.reorders);
}

constexpr void for_each_field(OneOf<OperandSpec> auto& operand, auto&& visit) {
  visit("stored", operand.stored);
  visit("multiplied", operand.multiplied);
  visit("major", operand.major);
  visit("source", operand.source);
  visit("transform", operand.transform);
  visit("taps", operand.taps);
  visit("scales", operand.scales);
  visit("packing", operand.packing);
}

constexpr void for_each_field(OneOf<SinkTraits> auto& sinks, auto&& visit) {
  visit("exist", sinks.exist);
  visit("replace_d", sinks.replace_d);
  visit("narrowest", sinks.narrowest);
  visit("widest", sinks.widest);
  visit("quantize", sinks.quantize);
}

constexpr void for_each_field(OneOf<OutputSpec> auto& output, auto&& visit) {
  visit("type", output.type);
  visit("layout", output.layout);
  visit("aligned", output.aligned);
  visit("light_epilogue", output.light_epilogue);
  visit("gated", output.gated);
  visit("interleaved", output.interleaved);
  visit("sinks", output.sinks);
  visit("accumulates", output.accumulates);
}

constexpr void for_each_field(OneOf<StencilAxis> auto& axis, auto&& visit) {
  visit("taps", axis.taps);
  visit("stride", axis.stride);
  visit("dilation", axis.dilation);
}

constexpr void for_each_field(OneOf<StencilSpec> auto& stencil, auto&& visit) {
  visit("d", stencil.d);
  visit("h", stencil.h);
  visit("w", stencil.w);
  visit("x_vector", stencil.x_vector);
  visit("y_vector", stencil.y_vector);
  visit("padding_phase", stencil.padding_phase);
  visit("has_depth", stencil.has_depth);
}

constexpr void for_each_field(OneOf<ConvSpec> auto& conv, auto&& visit) {
  visit("exists", conv.exists);
  visit("pass", conv.pass);
  visit("rank", conv.rank);
  visit("addressing", conv.addressing);
  visit("stride_phases", conv.stride_phases);
  visit("reuses_taps", conv.reuses_taps);
  visit("overlaps_stages", conv.overlaps_stages);
  visit("merges_groups", conv.merges_groups);
  visit("merges_phases", conv.merges_phases);
  visit("result_per_image", conv.result_per_image);
  visit("pixel_vector", conv.pixel_vector);
  visit("dy_by_im2col", conv.dy_by_im2col);
  visit("dy_in_place", conv.dy_in_place);
  visit("x_in_place", conv.x_in_place);
  visit("stencil", conv.stencil);
}

constexpr void for_each_field(OneOf<KernelSpec> auto& spec, auto&& visit) {
  visit("family", spec.family);
  visit("target", spec.target);
  visit("swapped", spec.swapped);
  visit("a", spec.a);
  visit("b", spec.b);
  visit("d", spec.d);
  visit("math", spec.math);
  visit("conv", spec.conv);
  visit("symmetric", spec.symmetric);
  visit("tile", spec.tile);
  visit("cluster", spec.cluster);
  visit("stages", spec.stages);
  visit("pingpong", spec.pingpong);
  visit("scheduler", spec.scheduler);
  visit("max_slices", spec.max_slices);
  visit("cores", spec.cores);
  visit("warps", spec.warps);
  visit("instruction", spec.instruction);
  visit("alignment", spec.alignment);
}

constexpr void for_each_field(OneOf<InputTraits> auto& input, auto&& visit) {
  visit("type", input.type);
  visit("major", input.major);
  visit("scales", input.scales);
  visit("packing", input.packing);
  visit("gathered", input.gathered);
  visit("is_complex", input.is_complex);
}

constexpr void for_each_field(OneOf<GemmTraits> auto& traits, auto&& visit) {
  visit("target", traits.target);
  visit("a", traits.a);
  visit("b", traits.b);
  visit("d", traits.d);
  visit("math", traits.math);
  visit("ragged", traits.ragged);
  visit("listed", traits.listed);
  visit("conv", traits.conv);
  visit("epilogue_in_reduce", traits.epilogue_in_reduce);
  visit("reuses_kernels", traits.reuses_kernels);
  visit("repacks_smaller_b", traits.repacks_smaller_b);
  visit("symmetric", traits.symmetric);
}

// Calls visit(field) for each number and enumeration, however deep it lies.
constexpr void for_each_leaf(auto& value, auto&& visit) {
  if constexpr (std::is_class_v<std::remove_reference_t<decltype(value)>>)
    for_each_field(value, [&](const char* /*name*/, auto& field) { for_each_leaf(field, visit); });
  else
    visit(value);
}

}  // namespace estoc::detail
