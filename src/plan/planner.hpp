// Chooses a config. A pure function of the problem and the hardware's description, so it needs no GPU.
#pragma once

#include <span>

#include "plan/search.hpp"

namespace estoc::detail {

struct Decision {
  GemmPlan plan;
  Config config;  // complete
  int multiprocessors;
};

Decision decide(const GemmProblem& problem, const Config& config, const Hardware& hardware);

// For the problems of a list. Those of one kind get the same kernel.
std::vector<Decision> decide_together(std::span<const GemmProblem> problems, const Config& config,
                                      const Hardware& hardware);

}  // namespace estoc::detail
