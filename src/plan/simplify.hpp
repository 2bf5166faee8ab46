#pragma once

#include <estoc/op/gemm_problem.hpp>

namespace estoc::detail {

// Leaves the same products with as few batch dimensions as the strides allow, the longest last. Batches that share `b`
// and follow each other in the other operands become more rows. A grouped product stays as it is. A pointwise
// convolution becomes products where its strides allow, unless `config` asks for a convolution's kernel.
void simplify(GemmProblem& problem, const Config& config);

}  // namespace estoc::detail
