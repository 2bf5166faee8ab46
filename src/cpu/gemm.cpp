#include "cpu/gemm.hpp"

#include "cpu/method.hpp"

namespace estoc::detail::cpu {
namespace {

const Method& method_for(const GemmProblem& problem) {
  if (suits_gemv(problem)) return gemv;
  return suits_depthwise(problem) ? depthwise : packed_product;
}

}  // namespace

Summary summarize(const GemmProblem& problem) { return method_for(problem).summarize(problem); }

void gemm(const GemmProblem& problem) { method_for(problem).run(problem); }

}  // namespace estoc::detail::cpu
