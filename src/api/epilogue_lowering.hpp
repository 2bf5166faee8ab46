#pragma once

#include "api/validation.hpp"

namespace estoc::detail {

// Gives a problem its block scales, and as its program all else that the call does to an accumulator, built in or
// traced, in as few steps as that takes.
void lower_epilogue(const GemmCall& call, const CallShape& shape, Problem& problem);

}  // namespace estoc::detail
