// What the planner is asked.
#pragma once

#include <estoc/launch/problem.hpp>

#include "plan/hardware.hpp"

namespace estoc::detail {

// What the choice of a config depends on, and nothing else.
struct Request {
  ProblemSignature signature;
  Config config;  // the caller's, whose zeros the planner fills in
  Hardware hardware;
  bool operator==(const Request&) const = default;
};

Request request_for(const Problem& problem, const Config& config, const Hardware& hardware);

}  // namespace estoc::detail
