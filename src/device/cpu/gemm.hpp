// GEMM and convolution on the CPU. The order of accumulation does not depend on the threads, so results are
// reproducible bit for bit.
#pragma once

#include <estoc/launch/problem.hpp>

namespace estoc::detail::cpu {

struct Summary {
  std::string kernel;
  int threads;
  i64 workspace_bytes;
};

Summary summarize(const Problem& problem);

void gemm(const Problem& problem);

}  // namespace estoc::detail::cpu
