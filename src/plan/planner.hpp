// Chooses a config. A pure function of the problem and the hardware's description, so it needs no GPU.
#pragma once

#include <estoc/host/gemm.hpp>

#include "plan/request.hpp"

namespace estoc::detail {

// How the library's own epilogue reads c.
enum class EpilogueKind { identity, scaled, linear, paired_linear };

struct Decision {
  GemmPlan plan;
  Config config;  // complete
  EpilogueKind epilogue;
  int multiprocessors;
};

Request request_for(const GemmProblem& problem, const Config& config, const Hardware& hardware);

// The complete configs that agree with the caller's, fastest first. Throws if there is none.
std::vector<Explanation::Candidate> ranked_candidates(const Request& request);

Decision decide(const GemmProblem& problem, const Config& config, const Hardware& hardware);

std::string describe(const Config& config);

}  // namespace estoc::detail
