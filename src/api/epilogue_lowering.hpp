// From a call's alpha, beta, bias, scales and activation to its EpilogueProgram.
#pragma once

#include "api/validation.hpp"

namespace estoc::detail {

// Sets the problem's block scales, and its epilogue program: everything else that the call does to an accumulator,
// built in or traced, in as few steps as possible. `results` are those of `results_of`.
void lower_epilogue(const GemmCall& call, const CallShape& shape, std::span<const TracedResult> results, bool for_gpu,
                    Problem& problem);

}  // namespace estoc::detail
