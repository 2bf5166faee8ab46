// Host only: how the arrays of a convolution lie in memory.
#pragma once

#include <optional>

#include <estoc/op/gemm_forms.hpp>

namespace estoc::detail {

// The first three of an array's four dimensions as the rows of one matrix, if a single stride walks them.
inline std::optional<MatrixBatch> as_pixel_matrix(const MatrixBatch& array, const Dims& extents) {
  const i64 strides[] = {array.batch_strides[0], array.batch_strides[1], array.row_stride};
  MatrixBatch matrix = array;
  matrix.batch_strides = {};
  matrix.rows = 1;
  matrix.row_stride = 0;
  for (int i = 2; i >= 0; matrix.rows *= extents[i--]) {
    if (extents[i] <= 1) continue;
    if (matrix.rows <= 1)
      matrix.row_stride = strides[i];
    else if (strides[i] != matrix.row_stride * matrix.rows)
      return std::nullopt;
  }
  return matrix;
}

// An array with the result's extents, as the matrices that the kernel computes: one for each group.
inline std::optional<MatrixBatch> as_result_matrices(MatrixBatch array, const ConvShape& shape) {
  const Dims extents = shape.d_extents();
  if (shape.pass != ConvPass::wgrad) {
    std::optional<MatrixBatch> matrices = as_pixel_matrix(array, extents);
    if (!matrices) return std::nullopt;
    matrices->columns = extents[3] / shape.groups;
    matrices->batch_strides = {0, shape.groups > 1 ? matrices->columns * array.column_stride : 0};
    return matrices;
  }
  const i64 filter_stride = array.batch_strides[0];
  array.batch_strides = {array.batch_strides[1], array.row_stride};
  array.row_stride = array.column_stride;
  std::optional<MatrixBatch> matrices = as_pixel_matrix(array, {extents[1], extents[2], extents[3]});
  if (!matrices) return std::nullopt;
  return MatrixBatch{array.data,
                     array.dtype,
                     shape.filters,
                     matrices->rows,
                     filter_stride,
                     matrices->row_stride,
                     {0, shape.groups > 1 ? shape.filters * filter_stride : 0}};
}

// The problem with those in place of its result and its epilogue's sources, if each has them.
inline std::optional<GemmProblem> with_result_matrices(GemmProblem problem, const ConvShape& shape) {
  bool possible = true;
  const auto replace = [&](MatrixBatch& array) {
    const std::optional<MatrixBatch> matrices = as_result_matrices(array, shape);
    possible = possible && matrices;
    array = matrices.value_or(array);
  };
  replace(problem.d);
  std::ranges::for_each(problem.epilogue.sources, replace);
  problem.batch = {1, shape.groups};
  if (!possible || (problem.d.columns > 1 && problem.d.column_stride != 1)) return std::nullopt;
  return problem;
}

// What the choice of a convolution's kernel depends on, beside the GemmForms of its arrays.
struct ConvForms {
  ConvShape shape;
  bool writes_matrices;
  int image_alignment;  // that x and y both have
  bool operator==(const ConvForms&) const = default;
};

// The same windows, with no larger numbers than they need.
inline ConvShape reduced(ConvShape shape) {
  for (ConvAxis* axis : {&shape.h, &shape.w}) {
    if (axis->taps == 1) axis->dilation = 1;
    axis->stride = std::min(axis->stride, axis->size + 2 * axis->padding - axis->span() + 1);
  }
  return shape;
}

inline std::pair<ConvForms, GemmForms> conv_forms_of(const GemmProblem& problem, const ConvShape& given) {
  const ConvShape shape = reduced(given);
  const bool wgrad = shape.pass == ConvPass::wgrad;
  const auto along_channels = [](const MatrixBatch& array, Layout layout) {
    MatrixForm form = form_in(array, Layout::row_major);
    form.layout = layout;
    return form;
  };
  const std::optional<GemmProblem> written = with_result_matrices(problem, shape);
  GemmForms forms{along_channels(problem.a, wgrad ? Layout::column_major : Layout::row_major),
                  along_channels(problem.b, shape.pass == ConvPass::fprop ? Layout::column_major : Layout::row_major),
                  along_channels(written ? written->d : problem.d, Layout::row_major)};
  const int alignment =
      std::min(forms.a.whole_alignment, form_in(wgrad ? problem.b : problem.d, Layout::row_major).whole_alignment);
  if (wgrad && !as_pixel_matrix(problem.a, shape.y_extents())) forms.a.alignment = 0;
  return {{shape, written.has_value(), alignment}, forms};
}

}  // namespace estoc::detail
