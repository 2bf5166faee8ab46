// Chooses a config. A pure function of the problem and the hardware's description, so it needs no GPU.
#pragma once

#include <span>

#include <estoc/host/gemm.hpp>

#include "plan/request.hpp"

namespace estoc::detail {

struct Decision {
  GemmPlan plan;
  Config config;  // complete
  int multiprocessors;
};

Request request_for(const GemmProblem& problem, const Config& config, const Hardware& hardware);

// The complete configs that agree with the caller's, fastest first. Throws if there is none.
std::vector<Explanation::Candidate> ranked_candidates(const Request& request);

Decision decide(const GemmProblem& problem, const Config& config, const Hardware& hardware);

// For the problems of a list. Those of one kind get the same kernel.
std::vector<Decision> decide_together(std::span<const GemmProblem> problems, const Config& config,
                                      const Hardware& hardware);

std::string describe(const Config& config);

}  // namespace estoc::detail
