// Chooses a config. A pure function of the problem, the hardware's description and the stored winners, so it needs no
// GPU.
#pragma once

#include <span>

#include "plan/search.hpp"
#include "plan/tuning_table.hpp"

namespace estoc::detail {

struct Decision {
  GemmPlan plan;
  Config config;  // complete
  int multiprocessors;
  bool tuned = false;  // the config is a stored winner
};

// A stored winner serves only a problem that leaves the whole config to the planner, and is not batch-invariant.
Decision decide(const GemmProblem& problem, const Config& config, const Hardware& hardware, const Tuning& tuning = {});

// For the problems of a list. Those of one kind get the same kernel.
std::vector<Decision> decide_together(std::span<const GemmProblem> problems, const Config& config,
                                      const Hardware& hardware);

}  // namespace estoc::detail
