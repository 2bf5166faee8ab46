#include "device/cpu/gemm.hpp"

#include "device/cpu/method.hpp"

namespace estoc::detail::cpu {
namespace {

const Method& method_for(const Problem& problem) {
  if (suits_gemv(problem)) return gemv;
  return suits_depthwise(problem) ? depthwise : packed_product;
}

void clear_rest(const GroupOffsets& groups, const MatrixBatch& d) {
  i64 end = 0;
  for (int group = 0; group < groups.count; ++group) end = groups.end_of(group, end, d.rows);
  const i64 row_bytes = d.columns * size_of(d.dtype);
  std::fill(d.data + end * row_bytes, d.data + d.rows * row_bytes, 0);
}

}  // namespace

Summary summarize(const Problem& problem) { return method_for(problem).summarize(problem); }

void gemm(const Problem& problem) {
  if (problem.groups().clears_rest) clear_rest(problem.groups().offsets, problem.d);
  method_for(problem).run(problem);
}

}  // namespace estoc::detail::cpu
