#pragma once

#include <estoc/host/gemm.hpp>

#include "plan/request.hpp"

namespace estoc::detail {

// The complete configs that agree with the caller's, fastest first. Throws if there is none.
std::vector<Explanation::Candidate> ranked_candidates(const Request& request);

std::string describe(const Config& config);

}  // namespace estoc::detail
