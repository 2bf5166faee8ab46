// Products and convolutions on the CPU. No sum's order depends on the threads, so a call's bits never change.
#pragma once

#include <estoc/op/gemm_problem.hpp>

namespace estoc::detail::cpu {

struct Summary {
  std::string kernel;
  int threads;
  i64 workspace_bytes;
};

Summary summarize(const GemmProblem& problem);

void gemm(const GemmProblem& problem);

}  // namespace estoc::detail::cpu
