// f32 holds integers only up to 2^24, so some steps of an f32 epilogue must be computed in f64.
#pragma once

#include <estoc/launch/gemm_checks.hpp>

namespace estoc::detail {

// Marks the steps through which a 32-bit integer reaches a comparison, a sum of integers, a rounding or an s32 result.
// The others stay in f32, where they are faster and where a small relative error stays small.
void mark_f64_steps(Problem& problem);

}  // namespace estoc::detail
