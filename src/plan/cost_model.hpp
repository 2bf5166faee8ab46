#pragma once

#include <estoc/launch/launch_plan.hpp>

#include "plan/request.hpp"

namespace estoc::detail {

// The time in microseconds of all the plan's launches.
double predict_us(const Request& request, const LaunchPlan& plan);

}  // namespace estoc::detail
