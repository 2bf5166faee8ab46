#include "device/cpu/gemm.hpp"

#include "device/cpu/sinks.hpp"

namespace estoc::detail::cpu {
namespace {

const Method& method_for(const Problem& problem) {
  if (suits_gemv(problem)) return gemv;
  return suits_depthwise(problem) ? depthwise : packed_product;
}

void clear_rest(const Problem& problem) {
  const i64 end = problem.epilogue.scatters ? 0 : problem.row_groups().last_end(problem.m());
  for (const DenseArray& array : problem.cleared)
    std::fill(array.data + end * array.row_bytes, array.data + array.bytes, 0);
}

void multiply(const Problem& problem) { method_for(problem).run(problem); }

}  // namespace

Summary summarize(const Problem& problem) {
  Summary summary = method_for(problem).summarize(problem);
  if (SinkWorkspace::is_needed(problem)) summary.workspace_bytes += SinkWorkspace(problem).bytes();
  return summary;
}

void gemm(const Problem& problem) {
  if (!problem.cleared.empty()) clear_rest(problem);
  SinkWorkspace::is_needed(problem) ? SinkWorkspace(problem).run(multiply) : multiply(problem);
}

}  // namespace estoc::detail::cpu
