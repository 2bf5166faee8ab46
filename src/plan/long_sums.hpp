// How the planner splits a long K, for accuracy's sake.
#pragma once

#include <estoc/launch/long_sums.hpp>

#include "plan/request.hpp"

namespace estoc::detail {

// The most of K that one slice should accumulate, or 0 if K need not be split. `k` counts any padding.
i64 longest_slice(const Request& request, i64 k);

// Whether an integer sum could pass s32 where that matters, so that no config may have longer slices.
bool would_wrap(const ProblemSignature& signature);

}  // namespace estoc::detail
