#include "plan/simplify.hpp"

#include <estoc/op/gemm_plan.hpp>

namespace estoc::detail {
namespace {

struct BatchDimension {
  i64 extent;
  std::array<i64, 4> strides;  // of a, b, c and d
};

bool continues(const BatchDimension& outer, const BatchDimension& inner) {
  for (int i = 0; i < 4; ++i)
    if (outer.strides[i] != inner.strides[i] * inner.extent) return false;
  return true;
}

bool fold_into_rows(GemmProblem& problem, const BatchDimension& batch) {
  const BatchDimension rows{problem.m(), {problem.a.row_stride, 0, problem.c.row_stride, problem.d.row_stride}};
  const bool single_row = rows.extent == 1 && batch.strides[1] == 0;
  if (!(single_row || continues(batch, rows)) || rows.extent * batch.extent > max_gpu_extent) return false;
  if (single_row) {
    problem.a.row_stride = batch.strides[0];
    problem.c.row_stride = batch.strides[2];
    problem.d.row_stride = batch.strides[3];
  }
  problem.a.rows = problem.c.rows = problem.d.rows = rows.extent * batch.extent;
  return true;
}

}  // namespace

GemmProblem simplified(GemmProblem problem) {
  if (problem.batch.size() == 0 || problem.empty()) return problem;
  const std::array matrices{&problem.a, &problem.b, &problem.c, &problem.d};
  std::vector<BatchDimension> kept;
  for (int i = problem.batch.size() - 1; i >= 0; --i) {
    BatchDimension dimension{problem.batch[i], {}};
    for (int j = 0; j < 4; ++j) dimension.strides[j] = matrices[j]->batch_strides[i];
    if (dimension.extent == 1 || fold_into_rows(problem, dimension)) continue;
    if (!kept.empty() && continues(dimension, kept.back()))
      kept.back().extent *= dimension.extent;
    else
      kept.push_back(dimension);
  }
  // A kernel covers two, and the host loops over the rest.
  if (kept.size() > 2) std::ranges::stable_sort(kept, std::greater{}, &BatchDimension::extent);

  problem.batch = {};
  for (MatrixBatch* matrix : matrices) matrix->batch_strides = {};
  for (auto dimension = kept.rbegin(); dimension != kept.rend(); ++dimension) {
    problem.batch.push_back(dimension->extent);
    for (int j = 0; j < 4; ++j) matrices[j]->batch_strides.push_back(dimension->strides[j]);
  }
  return problem;
}

}  // namespace estoc::detail
