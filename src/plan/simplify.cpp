#include "plan/simplify.hpp"

#include <estoc/op/gemm_plan.hpp>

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

}  // namespace

void simplify(GemmProblem& problem) {
  if (problem.batch.size() == 0 || problem.empty() || problem.groups.ragged != Ragged::none) return;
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
