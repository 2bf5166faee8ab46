// Host only: the shapes of a convolution's workspace.
#pragma once

#include <estoc/launch/launch_plan.hpp>
#include <estoc/launch/tiling.hpp>

namespace estoc::detail {

// What `unfold` makes of x, or of the filter, which it takes as images that hold one window each.
struct UnfoldedImages {
  i64 images;
  ConvAxis h, w;
  i64 gap;         // of zeros in each row; only the filter has one
  i64 row_length;  // in elements

  UnfoldedImages(const ImplicitGemm& implicit, bool is_filter) {
    const ConvShape& shape = implicit.shape;
    const auto one_window = [](const ConvAxis& axis) { return ConvAxis{axis.taps, axis.taps, 0, 1, 1, 0}; };
    images = is_filter ? shape.filters : shape.images;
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

inline std::optional<OperandCopy> conv_operand_copy(const ProblemSignature& signature, const LaunchPlan& plan,
                                                    int operand) {
  const ImplicitGemm& implicit = *plan.tiled.conv;
  const ConvShape& shape = implicit.shape;
  const bool is_dy = operand == 0 && shape.pass != ConvPass::fprop;
  if (implicit.unfolding.exists() && !is_dy) return unfolded_copy(plan.tiled, operand);
  if (!needs_repack(signature, plan.tiled, operand)) return {};

  const OperandSpec& spec = plan.operand_spec(operand);
  const std::optional<Layout> order = (operand == 0 ? signature.a : signature.b).stride_order;
  const i64 filters = shape.groups * shape.filters;
  if (is_filter(shape, operand)) {
    const bool dgrad = shape.pass == ConvPass::dgrad;
    return repacked_copy(spec.stored, {shape.h().taps, shape.w().taps}, dgrad ? shape.channels : filters,
                         dgrad ? filters : shape.channels, layout_of(spec.major), order);
  }
  // A swapped wgrad needs dy K-major: pixels by filters, in column-major order.
  if (is_dy && plan.kernel.swapped)
    return repacked_copy(spec.stored, {1, 1}, implicit.k, filters, Layout::column_major, order);
  const Dims image = operand == 0 ? shape.a_extents() : shape.b_extents();
  return repacked_copy(spec.stored, {image[0], image[1]}, image[2], image[3], Layout::row_major, order);
}

// A row is a pixel with the channels of all groups, or in wgrad a filter with all its taps.
inline PartialSums conv_partial_sums(const ProblemSignature& signature, const LaunchPlan& plan, int slices) {
  const TiledGemm& tiled = plan.tiled;
  const bool wgrad = tiled.conv->shape.pass == ConvPass::wgrad;
  const Dims d = tiled.conv->shape.d_extents();
  const int bytes = size_of(tiled.traits.accumulator());
  const int alignment = with_rules(tiled.config, [](auto rules) { return +rules.partial_sums_alignment; });
  // Into a d whose channels are not contiguous, a block takes enough rows to read whole sectors of the partial sums.
  const bool transposes = signature.d.stride_order == Layout::column_major;
  const bool in_chunks = transposes && slices == 1 && !wgrad;
  const i64 matrices = d[0] * d[1];
  return {.slices = slices,
          .layout = Layout::row_major,
          .rows = wgrad ? d[0] : matrices * d[2],
          .pitch = round_up<i64>(wgrad ? tiled.extents.n : d[3], std::max(alignment / bytes, 1)),
          .grid = in_chunks    ? row_grid(matrices, d[2], ceil_div<i64>(d[3] * bytes, transposed_chunk_bytes), 1)
                  : transposes ? row_grid(matrices, d[3], d[2], 32)
                               : row_grid(matrices, d[2], d[3]),
          .grid_layout = transposes && !in_chunks ? Layout::column_major : Layout::row_major,
          .in_chunks = in_chunks};
}

}  // namespace estoc::detail
