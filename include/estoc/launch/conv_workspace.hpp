// Host only: the shapes of a convolution's workspace.
#pragma once

#include <estoc/launch/image_views.hpp>
#include <estoc/launch/launch_plan.hpp>
#include <estoc/launch/tiling.hpp>

namespace estoc::detail {

// What `unfold` makes of x, or of the filter, which it takes as images that hold one window each.
struct UnfoldedImages {
  i64 images;  // each depth of a volume counts as one
  ConvAxis h, w;
  i64 gap;         // of zeros in each row; only the filter has one
  i64 row_length;  // in elements

  UnfoldedImages(const ImplicitGemm& implicit, bool is_filter) {
    const ConvShape& shape = implicit.shape;
    const auto one_window = [](const ConvAxis& axis) { return ConvAxis{axis.taps, axis.taps, 0, 1, 1, 0}; };
    images = is_filter ? shape.filters * shape.d().taps : shape.images * shape.d().size;
    h = is_filter ? one_window(shape.h()) : shape.h();
    w = is_filter ? one_window(shape.w()) : shape.w();
    gap = is_filter ? implicit.unfolding.overlap : 0;
    row_length = unfolded_width(w) * implicit.unfolding.pixel_pitch + gap;
  }
};

inline bool is_filter(const ConvShape& shape, int operand) { return operand == 1 && shape.pass != ConvPass::wgrad; }

inline OperandCopy unfolded_copy(const TiledGemm& tiled, int operand) {
  const ImplicitGemm& implicit = *tiled.conv;
  const UnfoldedImages copy(implicit, is_filter(implicit.shape, operand));
  // The last window of x is read on into its overlap.
  const i64 elements = copy.images * copy.h.outputs() * copy.row_length + implicit.unfolding.overlap - copy.gap;
  return {.kind = KernelKind::unfold,
          .grid = row_grid(copy.images, copy.h.outputs(), copy.row_length / tiled.traits.inputs_in(16), 64),
          .layout = Layout::row_major,
          .pitch = copy.row_length,
          .matrices = {copy.images, copy.h.outputs()},
          .range = {.bytes = round_up(elements * tiled.traits.input_bytes(), 256LL)}};
}

inline OperandCopy merged_filter(const TiledGemm& tiled) {
  const ConvShape& shape = tiled.traits.conv.merges_phases ? tiled.conv->loaded : tiled.conv->shape;
  const i64 rows = shape.groups * shape.result_channels(), vector = tiled.traits.inputs_in(16);
  const i64 pitch = round_up<i64>(tiled.conv->loaded.tap_channels(), 2 * vector);
  return {.kind = KernelKind::merge_filter,
          .grid = row_grid(shape.taps(), rows, pitch / vector),
          .layout = Layout::row_major,
          .pitch = pitch,
          .matrices = {shape.taps() / shape.w().taps, shape.w().taps},
          .range = {.bytes = round_up(shape.taps() * rows * pitch * tiled.traits.input_bytes(), 256LL)}};
}

// From (N, H, W, C), with any number of axes.
inline Dims in_order(Dims dims, ImageOrder order) {
  i64 *const first = &dims[0], *const end = first + dims.size();
  if (order == ImageOrder::hwcn) std::rotate(first, first + 1, end);
  if (order == ImageOrder::chwn) std::swap(*first, end[-1]);
  if (order == ImageOrder::cnhw) std::rotate(first, end - 1, end);
  return dims;
}

inline ImageOrder inverse(ImageOrder order) {
  return order == ImageOrder::hwcn ? ImageOrder::cnhw : order == ImageOrder::cnhw ? ImageOrder::hwcn : order;
}

// As (N, pixels, C).
inline Dims with_joined_pixels(const Dims& extents) {
  i64 pixels = 1;
  for (int i = 1; i + 1 < extents.size(); ++i) pixels *= extents[i];
  return {extents[0], pixels, from_end(extents, 0, 1)};
}

// The copy is channels-last unless the kernel needs dgrad's filter or wgrad's dy K-major. Neighbouring threads take
// neighbouring rows, so a filter's rows are whichever of its taps and its channels are contiguous.
inline OperandCopy repacked_image(const ProblemSignature& signature, const LaunchPlan& plan, int operand) {
  using enum ImageOrder;
  const ConvShape& shape = signature.conv->shape;
  const OperandSpec& spec = plan.operand_spec(operand);
  const LayoutInfo& array = operand == 0 ? signature.a : signature.b;
  const int pixel_alignment = signature.conv->pixel_alignments[operand];
  const bool is_channels_first = pixel_alignment > 1 || array.stride_order == Layout::column_major;
  const bool needs_filters_last =
      is_filter(shape, operand) && shape.pass == ConvPass::dgrad && spec.major == arch::Major::k;
  const ImageOrder order = spec.source == OperandSource::channels_first ? cnhw
                           : !needs_filters_last                        ? nhwc
                           : is_channels_first                          ? chwn
                                                                        : hwcn;
  Dims extents = operand == 0 ? shape.a_extents() : shape.b_extents();
  if (pixel_alignment != 0) extents = with_joined_pixels(extents);
  extents = order == cnhw ? Dims{extents[2], extents[0] * extents[1]} : in_order(extents, order);
  const bool transposes = needs_filters_last || is_channels_first != (order == cnhw);
  const bool transposes_vectors = order == nhwc && pixel_alignment > 1 && from_end(extents, 0, 1) > 1;
  OperandCopy copy = repacked_copy({.element_bytes = spec.bytes(),
                                    .rows = transposes_vectors ? pixel_alignment : 1,
                                    .by_elements = order == cnhw ? array.alignment == 0 : extents.size() > 4},
                                   {1, product(batch_part(extents))}, from_end(extents, 1, 1), from_end(extents, 0, 1),
                                   Layout::row_major, transposes ? Layout::column_major : Layout::row_major);
  copy.order = order;
  copy.joins_pixels = pixel_alignment != 0;
  return copy;
}

inline std::optional<OperandCopy> conv_operand_copy(const ProblemSignature& signature, const LaunchPlan& plan,
                                                    int operand) {
  const ImplicitGemm& implicit = *plan.tiled.conv;
  const ConvSpec& conv = plan.kernel.conv;
  const bool is_dy = operand == 0 && conv.pass != ConvPass::fprop;
  if (implicit.unfolding.exists() && !is_dy) return unfolded_copy(plan.tiled, operand);
  if (conv.merges_filter() && is_filter(implicit.shape, operand)) return merged_filter(plan.tiled);
  if ((operand == 0 ? conv.dy_in_place : conv.x_in_place) || !needs_repack(signature, plan.tiled, operand)) return {};
  return repacked_image(signature, plan, operand);
}

// A row is a pixel with the channels of all groups, or in wgrad a filter with all its taps.
inline PartialSums conv_partial_sums(const ProblemSignature& signature, const LaunchPlan& plan, int slices) {
  const TiledGemm& tiled = plan.tiled;
  const ConvShape& loaded = tiled.conv->loaded;
  const bool wgrad = loaded.pass == ConvPass::wgrad;
  const Dims d = tiled.conv->shape.d_extents();
  const i64 matrices = product(batch_part(d)), width = from_end(d, 1, 1), channels = from_end(d, 0, 1);
  const int bytes = size_of(tiled.traits.accumulator());
  const int alignment = with_rules(tiled.config, [](auto rules) { return +rules.partial_sums_alignment; });
  // Into a d whose channels are not contiguous, a block takes enough of them to read whole sectors of the partial sums.
  const bool transposes = signature.d.stride_order == Layout::column_major;
  // An element's address takes more instructions than its sum, so where threads are plenty, each takes several
  // channels.
  constexpr i64 resident_threads = 2048, most_channels = 8, sector_channels = 8;
  const i64 each = std::clamp<i64>(product(d) / (resident_threads * plan.multiprocessors), 1, most_channels);
  const i64 step = std::min(channels, round_up(ceil_div(channels, each), sector_channels));
  return {.slices = slices,
          .layout = Layout::row_major,
          .rows = wgrad ? loaded.groups * loaded.filters : matrices * width,
          .pitch = round_up<i64>(wgrad ? tiled.extents.n : channels, std::max(alignment / bytes, 1)),
          .grid = transposes ? row_grid(matrices, step, width, 32) : row_grid(matrices, width, step),
          .grid_layout = transposes ? Layout::column_major : Layout::row_major};
}

}  // namespace estoc::detail
