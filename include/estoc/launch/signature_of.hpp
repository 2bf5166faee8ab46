// Host only: from a problem to its signature.
#pragma once

#include <estoc/launch/image_views.hpp>
#include <estoc/launch/layout_info.hpp>
#include <estoc/launch/partials_layout.hpp>

namespace estoc::detail {

// The same windows, with no larger numbers than they need.
inline ConvShape reduced(ConvShape shape) {
  for (ConvAxis& axis : std::span(shape.axis).first(shape.rank)) {
    if (axis.taps == 1) axis.dilation = 1;
    axis.stride = std::min(axis.stride, axis.padded_size() - axis.span() + 1);
  }
  return shape;
}

inline void check_gpu_extents(const ConvShape& shape) {
  // With room for what the kernels round up.
  double pixels = double(shape.images);
  i64 spread = 0;
  for (const ConvAxis& axis : shape.axes()) {
    const bool is_w = &axis == &shape.w();
    pixels *= double(std::max(axis.size + axis.stride - (is_w ? 0 : 1), axis.outputs()) + (is_w ? reused_taps : 0));
    if (shape.pass == ConvPass::dgrad) spread = std::max(spread, axis.stride * axis.dilation);
  }
  const double channels = double(shape.groups) * double(std::max(shape.channels, shape.filters));
  const double k = double(shape.taps()) * double(round_up(shape.tap_channels(), 512LL));
  const double filter_taps = double(shape.groups) * double(shape.filters) * double(shape.taps());
  if (std::max({pixels, channels, k, filter_taps}) > max_gpu_extent || spread >= 1 << 30)
    raise<ArgumentError>(
        "a convolution of x ", shape.x_extents(), " and w ", shape.w_extents(),
        ", channels last, is too large for one GPU call, which takes under 2^31 pixels, and taps times "
        "channels, and for dgrad a stride times dilation under 2^30; split it");
}

// Kernels count in 32 bits.
inline void check_gpu_extents(const Problem& problem) {
  if (const ConvShape* shape = problem.conv()) return check_gpu_extents(reduced(*shape));
  const i64 batches = problem.kernel_batches().total();
  const double results = problem.groups().ragged == Ragged::m ? 1 : double(batches);
  const double tiles = results * double(ceil_div(problem.m(), 64LL)) * double(ceil_div(problem.n(), 64LL));
  const double elements = results * double(problem.k()) * double(std::max(problem.m(), problem.n()));
  if (std::max({problem.m(), problem.b.columns, problem.k(), batches}) > max_gpu_extent || tiles > 0x1p27 ||
      elements > 0x1p56)
    raise<ArgumentError>("a product of ", problem.m(), " x ", problem.n(), " x ", problem.k(), " in batches ",
                         problem.batch, " is too large for one GPU call, which takes extents up to ", max_gpu_extent,
                         " and 2^27 tiles of 64 x 64; split it");
}

inline GemmTraits traits_of(const Problem& problem, arch::Target target, const LayoutInfo& a, const LayoutInfo& b,
                            const LayoutInfo& d) {
  const auto input = [](const Input& array, const LayoutInfo& info) {
    const std::optional<BlockScaleArray>& scales = array.block_scales;
    if (array.quantization) {
      const Packing packing = packing_of(*array.quantization);
      return InputTraits{.type = packing.code_type(), .major = arch::Major::k, .packing = packing};
    }
    return InputTraits{array.dtype,
                       major_of(info.layout),
                       scales ? BlockScaling{scales->width, scales->factors.dtype} : BlockScaling{},
                       {},
                       array.gathered,
                       array.complex != ComplexForm::none};
  };
  return {.target = target,
          .a = input(problem.a, a),
          .b = input(problem.b, b),
          .d = {.type = problem.d.dtype,
                .layout = d.layout,
                .aligned = takes_vector_stores(d, problem.d.dtype),
                .light_epilogue = true,
                .gated = problem.epilogue.gated && problem.conv() == nullptr,
                .interleaved = problem.epilogue.interleaved && problem.conv() == nullptr},
          .math = problem.math,
          .ragged = problem.groups().ragged};
}

inline void add_sinks(ProblemSignature& signature, const Problem& problem) {
  const EpilogueProgram& program = problem.epilogue;
  if (program.sinks.empty()) return;
  SinkTraits& traits = signature.traits.d.sinks = {.exist = true, .replace_d = !program.stores_d};
  SinksInfo& sinks =
      signature.sinks = {.rows = problem.m(), .columns = problem.n(), .partial_type = program.partial_type};
  for (const Sink& sink : program.sinks) {
    const SinkInfo& info = sinks.each.emplace_back(info_of(sink, problem));
    if (is_reduction(sink.kind)) {
      signature.traits.epilogue_in_reduce |= axis_to_reduce(info, signature.traits.ragged, false) == Axis::none;
      continue;
    }
    const int bytes = size_of(sink.array.dtype);
    traits.narrowest = traits.widest == 0 ? bytes : std::min(traits.narrowest, bytes);
    traits.widest = std::max(traits.widest, bytes);
    traits.quantize |= sink.kind == SinkKind::quantize;
    sinks.stored_bytes += bytes;
  }
}

inline void add_quantized_weight(ProblemSignature& signature, const Problem& problem) {
  const GatherSpec gather{problem.a.dtype, problem.input(), signature.traits.a.scales,
                          problem.b.quantization->reordered_k != 0};
  signature.b = dense_layout_info(signature.b.matrices);
  // A loader starts at a whole block of rows, so other halves are left to splitk_reduce.
  signature.traits.epilogue_in_reduce |= problem.epilogue.gated && problem.n() % packed_rows != 0;
  if (gather.from == gather.to && !gather.reorders) return;
  signature.gather = gather;
  signature.traits.a = {.type = gather.to, .major = arch::Major::k, .gathered = problem.a.gathered};
  // Each matrix of the weight has an order of its own, and of the block scales too. A row is in only one group.
  const bool varies = (gather.reorders || gather.scales.exists()) && signature.traits.ragged == Ragged::none;
  signature.a = dense_layout_info(varies ? signature.extents.batches : signature.a.matrices);
}

// With the layouts that the caller has found or fixed.
inline ProblemSignature gemm_signature(const Problem& problem, arch::Target target, const LayoutInfo& a,
                                       const LayoutInfo& b, const LayoutInfo& d) {
  ProblemSignature signature{.traits = traits_of(problem, target, a, b, d),
                             .extents = {problem.m(), problem.b.columns, problem.k(), problem.kernel_batches()},
                             .a = a,
                             .b = b,
                             .d = d,
                             .pointwise = std::get<MatrixProduct>(problem.kind).pointwise,
                             .clears_rest = !problem.cleared.empty()};
  if (const std::optional<ScalesToGather>& gathered = problem.scales_to_gather)
    signature.gathered_scales = {size_of(gathered->scales.dtype), gathered->scales.columns};
  add_sinks(signature, problem);
  // In an MN-major B, the values' half of a row must also start on a multiple of 16 bytes.
  if (problem.epilogue.gated && problem.n() * size_of(problem.b.dtype) % 16 != 0)
    signature.traits.b.major = arch::Major::k;
  if (problem.b.quantization) add_quantized_weight(signature, problem);
  return signature;
}

// The most pixels of a row that one access can take, or 0 if they are not contiguous.
inline int widest_row_access(const MatrixBatch& image) {
  const bool contiguous = image.rows > 1 && image.row_stride == 1;
  return contiguous ? layout_info_in(image, Layout::column_major, {1, 1}).length_alignment : 0;
}

// See ConvInfo.
inline int pixel_alignment(const MatrixBatch& array, const Dims& extents) {
  const std::optional<MatrixBatch> images = as_pixel_matrix(array, extents, true);
  return images ? layout_info_in(*images, Layout::column_major, {1, 1}).length_alignment : 0;
}

// d as the matrices that a kernel can write, if it and all the epilogue's sources have that form.
inline std::optional<MatrixBatch> result_matrices(const Problem& problem, const ConvShape& shape, bool per_image) {
  const auto has_form = [&](const MatrixBatch& array) {
    return as_result_matrices(array, shape, per_image).has_value();
  };
  const std::optional<MatrixBatch> d = as_result_matrices(problem.d, shape, per_image);
  if (!d || !std::ranges::all_of(problem.epilogue.sources, has_form)) return std::nullopt;
  const bool is_served = per_image ? shape.pass != ConvPass::wgrad && shape.images * shape.groups <= max_gpu_extent
                                   : d->columns <= 1 || d->column_stride == 1;
  return is_served ? d : std::nullopt;
}

// A convolution's main kernel can store what lies like d, and reduce over all the pixels.
inline bool suits_conv_kernel(const Sink& sink, const MatrixBatch& d) {
  const MatrixBatch& array = sink.array;
  if (is_reduction(sink.kind))
    return array.row_stride == 0 && std::ranges::count(array.batch_strides, 0) == array.batch_strides.size();
  return sink.kind == SinkKind::store && size_of(array.dtype) == size_of(d.dtype) &&
         strides_of(array) == strides_of(d) &&
         (reinterpret_cast<std::uintptr_t>(array.data) - reinterpret_cast<std::uintptr_t>(d.data)) % 16 == 0;
}

inline void add_conv_sinks(ProblemSignature& signature, const Problem& problem) {
  const EpilogueProgram& program = problem.epilogue;
  add_sinks(signature, problem);
  if (program.sinks.empty() && !program.takes_two_columns()) return;
  const auto suits = [&](const Sink& sink) { return suits_conv_kernel(sink, problem.d); };
  signature.traits.epilogue_in_reduce |= program.takes_two_columns() || !std::ranges::all_of(program.sinks, suits);
  // The depthwise kernel will write dense, channels-last accumulators.
  const ConvShape& shape = signature.conv->shape;
  if (shape.pass == ConvPass::wgrad) return;
  StencilSpec& stencil = signature.traits.conv.stencil;
  (shape.pass == ConvPass::fprop ? stencil.y_vector : stencil.x_vector) = 0;
  signature.conv->image_alignment =
      std::min(signature.a.length_alignment, 16 / size_of(signature.traits.accumulator()));
}

// The layouts of a and b are those in which a kernel loads windows, along the channels.
inline ProblemSignature conv_signature(const Problem& problem, arch::Target target) {
  const ConvShape shape = reduced(*problem.conv());
  const bool fprop = shape.pass == ConvPass::fprop, wgrad = shape.pass == ConvPass::wgrad;
  const auto along_channels = [](const MatrixBatch& array, Layout layout) {
    LayoutInfo info = layout_info_in(array, Layout::row_major, {1, 1});
    info.layout = layout;
    return info;
  };
  LayoutInfo a = along_channels(problem.a, wgrad ? Layout::column_major : Layout::row_major);
  LayoutInfo b = along_channels(problem.b, fprop ? Layout::row_major : Layout::column_major);
  LayoutInfo d = along_channels(problem.d, Layout::row_major);
  if (wgrad && !as_pixel_matrix(problem.a, shape.y_extents())) a.alignment = 0;
  if (!wgrad && !tap_rows(problem.b, shape)) b.alignment = 0;

  const std::optional<MatrixBatch> whole = result_matrices(problem, shape, false);
  const std::optional<MatrixBatch> per_image = whole ? std::nullopt : result_matrices(problem, shape, true);
  const ConvInfo info{
      .shape = shape,
      .result_is_matrices = whole || per_image,
      .pixel_alignments = {pixel_alignment(problem.a, shape.a_extents()), pixel_alignment(problem.b, shape.b_extents()),
                           pixel_alignment(problem.d, shape.d_extents())},
      .has_aligned_channels = takes_vector_stores(d, problem.d.dtype),
      .image_alignment = std::min(a.length_alignment, (wgrad ? b : d).length_alignment)};
  if (whole) {
    const std::optional<Layout> image_order = d.stride_order;  // which splitk_reduce follows
    d = along_channels(*whole, Layout::row_major);
    d.stride_order = image_order;
  }

  const i64 pixels = fprop ? shape.output_pixels() : shape.input_pixels();
  ProblemSignature signature{.traits = traits_of(problem, target, a, b, d),
                             .extents = {.m = wgrad ? shape.filters : pixels,
                                         .n = fprop ? shape.filters : shape.channels * (wgrad ? shape.taps() : 1),
                                         .k = problem.k(),
                                         .batches = {1, shape.groups}},
                             .a = a,
                             .b = b,
                             .d = d,
                             .conv = info};
  const bool dgrad = shape.pass == ConvPass::dgrad;
  signature.traits.conv = {.exists = true,
                           .pass = shape.pass,
                           .rank = shape.rank,
                           .result_per_image = per_image.has_value(),
                           .stencil = {.x_vector = widest_row_access(fprop   ? problem.a
                                                                     : dgrad ? problem.d
                                                                             : problem.b),
                                       .y_vector = widest_row_access(fprop ? problem.d : problem.a)}};
  if (per_image) {
    OutputSpec& output = signature.traits.d;
    output.layout = stride_order_of(*per_image).value_or(Layout::row_major);
    output.aligned = output.layout == Layout::column_major ||
                     takes_vector_stores(along_channels(*per_image, Layout::row_major), output.type);
  }
  add_conv_sinks(signature, problem);
  return signature;
}

// Of A, or of B seen as N x K. A complex one can be read in place only if its rows are contiguous.
inline LayoutInfo operand_layout(const Input& input, bool is_b, BatchCounts batches) {
  if (input.complex == ComplexForm::none || input.has_real_rows(is_b)) return layout_info(input.along_k(is_b), batches);
  LayoutInfo info = layout_info_in(input.along_k(is_b), Layout::row_major, batches);
  info.alignment = 0;
  return info;
}

// Without what the planner adds for the epilogue.
inline ProblemSignature signature_of(const Problem& problem, arch::Target target) {
  if (problem.conv() != nullptr) return conv_signature(problem, target);
  const BatchCounts batches = problem.kernel_batches();
  return gemm_signature(problem, target, operand_layout(problem.a, false, batches),
                        operand_layout(problem.b, true, batches), layout_info(problem.d, batches));
}

}  // namespace estoc::detail
