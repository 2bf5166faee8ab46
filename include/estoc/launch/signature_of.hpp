// Host only: from a problem to its signature.
#pragma once

#include <estoc/kernel/tiled_gemm.hpp>
#include <estoc/launch/image_views.hpp>
#include <estoc/launch/layout_info.hpp>
#include <estoc/launch/problem.hpp>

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
  const ConvAxis &h = shape.h(), &w = shape.w();
  const double pixels = double(shape.images) * double(std::max(h.size + h.stride - 1, h.outputs())) *
                        double(std::max(w.size + w.stride, w.outputs()) + reused_taps);
  const double channels = double(shape.groups) * double(std::max(shape.channels, shape.filters));
  const double k = double(shape.taps()) * double(round_up(shape.tap_channels(), 512LL));
  const double filter_taps = double(shape.groups) * double(shape.filters) * double(shape.taps());
  const i64 spread = shape.pass != ConvPass::dgrad ? 0 : std::max(h.stride * h.dilation, w.stride * w.dilation);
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
    return InputTraits{array.dtype, major_of(info.layout),
                       scales ? BlockScaling{scales->width, scales->factors.dtype} : BlockScaling{}};
  };
  return {.target = target,
          .a = input(problem.a, a),
          .b = input(problem.b, b),
          .d = {.type = problem.d.dtype,
                .layout = d.layout,
                .aligned = takes_vector_stores(d, problem.d.dtype),
                .light_epilogue = true,
                .gated = problem.epilogue.gated},
          .math = problem.math,
          .ragged = problem.groups().ragged};
}

// With the layouts that the caller has found or fixed.
inline ProblemSignature gemm_signature(const Problem& problem, arch::Target target, const LayoutInfo& a,
                                       const LayoutInfo& b, const LayoutInfo& d) {
  const auto& [groups, pointwise] = std::get<MatrixProduct>(problem.kind);
  ProblemSignature signature{.traits = traits_of(problem, target, a, b, d),
                             .extents = {problem.m(), problem.b.columns, problem.k(), problem.kernel_batches()},
                             .a = a,
                             .b = b,
                             .d = d,
                             .pointwise = pointwise,
                             .clears_rest = groups.clears_rest};
  // In an MN-major B, the values' half of a row must also start on a multiple of 16 bytes.
  if (problem.epilogue.gated && problem.n() * size_of(problem.b.dtype) % 16 != 0)
    signature.traits.b.major = arch::Major::k;
  return signature;
}

// The most pixels of a row that one access can take, or 0 if they are not contiguous.
inline int pixel_vector(const MatrixBatch& image) {
  const bool contiguous = image.rows > 1 && image.row_stride == 1;
  return contiguous ? layout_info_in(image, Layout::column_major, {1, 1}).length_alignment : 0;
}

// Kernels read and write every array of a convolution along its channels, which fixes the layouts.
inline ProblemSignature conv_signature(const Problem& problem, arch::Target target) {
  const ConvShape shape = reduced(*problem.conv());
  const bool fprop = shape.pass == ConvPass::fprop, wgrad = shape.pass == ConvPass::wgrad;
  const auto along_channels = [](const MatrixBatch& array, Layout layout) {
    LayoutInfo info = layout_info_in(array, Layout::row_major, {1, 1});
    info.layout = layout;
    return info;
  };
  const std::optional<MatrixBatch> matrices = as_result_matrices(problem.d, shape);
  const bool is_matrices = matrices && (matrices->columns <= 1 || matrices->column_stride == 1) &&
                           std::ranges::all_of(problem.epilogue.sources, [&](const MatrixBatch& source) {
                             return as_result_matrices(source, shape).has_value();
                           });
  LayoutInfo a = along_channels(problem.a, wgrad ? Layout::column_major : Layout::row_major);
  LayoutInfo b = along_channels(problem.b, fprop ? Layout::row_major : Layout::column_major);
  LayoutInfo d = along_channels(problem.d, Layout::row_major);
  const int image_alignment = std::min(a.length_alignment, (wgrad ? b : d).length_alignment);

  // Each stride order is that of the view which a utility kernel would walk.
  if (is_matrices) {
    const std::optional<Layout> image_order = d.stride_order;
    d = along_channels(*matrices, Layout::row_major);
    d.stride_order = image_order;
  }
  if (!wgrad) {
    b.stride_order = stride_order_of(as_tap_matrices(problem.b, shape));
  } else if (const std::optional<MatrixBatch> pixels = as_pixel_matrix(problem.a, shape.y_extents())) {
    a.stride_order = stride_order_of(*pixels);
  } else {
    a.alignment = 0;
  }

  const i64 pixels = fprop ? shape.output_pixels() : shape.input_pixels();
  ProblemSignature signature{
      .traits = traits_of(problem, target, a, b, d),
      .extents = {.m = wgrad ? shape.filters : pixels,
                  .n = fprop ? shape.filters : shape.channels * (wgrad ? shape.taps() : 1),
                  .k = problem.k(),
                  .batches = {1, shape.groups}},
      .a = a,
      .b = b,
      .d = d,
      .conv = ConvInfo{.shape = shape, .result_is_matrices = is_matrices, .image_alignment = image_alignment}};
  const bool dgrad = shape.pass == ConvPass::dgrad;
  signature.traits.conv = {.exists = true,
                           .pass = shape.pass,
                           .stencil = {.x_vector = pixel_vector(fprop   ? problem.a
                                                                : dgrad ? problem.d
                                                                        : problem.b),
                                       .y_vector = pixel_vector(fprop ? problem.d : problem.a)}};
  return signature;
}

// Without what the planner adds for the epilogue.
inline ProblemSignature signature_of(const Problem& problem, arch::Target target) {
  if (problem.conv() != nullptr) return conv_signature(problem, target);
  const BatchCounts batches = problem.kernel_batches();
  return gemm_signature(problem, target, layout_info(problem.a, batches), layout_info(transposed(problem.b), batches),
                        layout_info(problem.d, batches));
}

}  // namespace estoc::detail
