#pragma once

#include <estoc/op/gemm_problem.hpp>

namespace estoc::detail {

// The same products with as few batch dimensions as the strides allow, the longest last. Batches that share `b` and
// follow each other in the other operands become more rows.
GemmProblem simplified(GemmProblem problem);

}  // namespace estoc::detail
