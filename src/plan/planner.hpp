// Chooses a config and plans its launches. This is a pure function of the problem, the hardware's description and the
// tuning table, so it needs no GPU.
#pragma once

#include <span>

#include "plan/search.hpp"
#include "plan/tuning/table.hpp"

namespace estoc::detail {

struct Decision {
  LaunchPlan plan;
  bool tuned = false;  // the config is from the tuning table
};

// A tuned config serves only a problem that leaves the whole config to the planner, and is not batch-invariant.
Decision decide(const Problem& problem, const Config& config, const Hardware& hardware, const Tuning& tuning = {});

// For the problems of a list. Those with the same traits get the same kernel.
std::vector<LaunchPlan> plan_list(std::span<const Problem> problems, const Config& config, const Hardware& hardware);

}  // namespace estoc::detail
