#include "plan/simplify.hpp"

#include <estoc/op/gemm_plan.hpp>
#include <estoc/op/image_forms.hpp>

namespace estoc::detail {
namespace {

struct BatchDimension {
  i64 extent;
  int index;  // of its strides in each matrix
};

bool continues(const GemmProblem& problem, const BatchDimension& outer, const BatchDimension& inner) {
  bool all = true;
  for_each_matrix(problem, [&](const MatrixBatch& matrix) {
    all = all && matrix.batch_strides[outer.index] == matrix.batch_strides[inner.index] * inner.extent;
  });
  return all;
}

bool fold_into_rows(GemmProblem& problem, const BatchDimension& batch) {
  const i64 rows = problem.m();
  bool folds = rows * batch.extent <= max_gpu_extent && problem.b.batch_strides[batch.index] == 0 &&
               (!problem.block_scale_b || problem.block_scale_b->batch_strides[batch.index] == 0);
  for_each_along_m(problem, [&](const MatrixBatch& matrix) {
    folds = folds && (rows == 1 || matrix.batch_strides[batch.index] == matrix.row_stride * rows);
  });
  if (!folds) return false;
  for_each_along_m(problem, [&](MatrixBatch& matrix) {
    if (rows == 1) matrix.row_stride = matrix.batch_strides[batch.index];
    matrix.rows = rows * batch.extent;
  });
  return true;
}

// The next two give matrices whose batch dimensions are the images and the groups.

// Filters by channels.
MatrixBatch filter_matrices(const MatrixBatch& array, const ConvShape& shape) {
  const i64 filter_stride = array.batch_strides[0];
  MatrixBatch matrices = array;
  matrices.rows = shape.filters;
  matrices.row_stride = shape.filters == 1 ? 0 : filter_stride;
  matrices.batch_strides = {0, shape.filters * filter_stride};
  return matrices;
}

// Pixels by channels. Each matrix holds the pixels of `images` images.
std::optional<MatrixBatch> image_matrices(const MatrixBatch& array, const ConvShape& shape, i64 images) {
  std::optional<MatrixBatch> matrices = as_pixel_matrix(array, {images, shape.h.size, shape.w.size, array.columns});
  if (!matrices || matrices->rows > max_gpu_extent) return std::nullopt;
  matrices->columns /= shape.groups;
  matrices->batch_strides = {array.batch_strides[0], matrices->columns * array.column_stride};
  if (matrices->columns == 1) matrices->column_stride = 0;
  return matrices;
}

std::optional<GemmProblem> as_products(GemmProblem problem) {
  const ConvShape shape = *problem.conv;
  if (!shape.h.is_pointwise() || !shape.w.is_pointwise()) return std::nullopt;
  // wgrad sums over all the images. Elsewhere they start as a batch, which later becomes rows if it can.
  const bool wgrad = shape.pass == ConvPass::wgrad;
  bool possible = true;
  for_each_matrix(problem, [&](MatrixBatch& array) {
    const bool is_filter = &array != &problem.a && (&array == &problem.b) != wgrad;
    const std::optional<MatrixBatch> matrices =
        is_filter ? filter_matrices(array, shape) : image_matrices(array, shape, wgrad ? shape.images : 1);
    possible = possible && matrices;
    array = matrices.value_or(array);
  });
  if (!possible) return std::nullopt;
  if (shape.pass == ConvPass::fprop) problem.b = transposed(problem.b);
  if (wgrad) problem.a = transposed(problem.a);
  problem.batch = {wgrad ? 1 : shape.images, shape.groups};
  problem.conv.reset();
  problem.pointwise = shape.pass;
  return problem;
}

}  // namespace

void simplify(GemmProblem& problem, const Config& config) {
  if (problem.batch.size() == 0 || problem.empty() || problem.groups.ragged != Ragged::none) return;
  if (problem.conv) {
    if (config.addressing != Addressing::automatic || config.schedule == Schedule::depthwise) return;
    std::optional<GemmProblem> products = as_products(problem);
    if (!products) return;
    problem = std::move(*products);
  }
  std::array<BatchDimension, Dims::max_rank> kept;
  int count = 0;
  for (int i = problem.batch.size() - 1; i >= 0; --i) {
    const BatchDimension dimension{problem.batch[i], i};
    if (dimension.extent == 1 || fold_into_rows(problem, dimension)) continue;
    if (count != 0 && continues(problem, dimension, kept[count - 1]))
      kept[count - 1].extent *= dimension.extent;
    else
      kept[count++] = dimension;
  }
  // A kernel covers two, and the host loops over the rest.
  if (count > 2) std::ranges::stable_sort(kept.begin(), kept.begin() + count, std::greater{}, &BatchDimension::extent);

  problem.batch = {};
  for (int i = count - 1; i >= 0; --i) problem.batch.push_back(kept[i].extent);
  for_each_matrix(problem, [&](MatrixBatch& matrix) {
    Dims strides;
    for (int i = count - 1; i >= 0; --i) strides.push_back(matrix.batch_strides[kept[i].index]);
    matrix.batch_strides = strides;
  });
}

}  // namespace estoc::detail
