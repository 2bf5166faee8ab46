#pragma once

#include <estoc/op/gemm_problem.hpp>

#include "api/call_kind.hpp"

namespace estoc::detail {

// Checks a call's shapes and types, and gives its problem, simplified. All that follows the sum is in the problem's
// program, in as few steps as it takes.
GemmProblem lowered(const GemmCall& call, const CallKind& kind);

}  // namespace estoc::detail
