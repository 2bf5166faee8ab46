// What the planner asks of each kernel family: the configs that are worth pricing, and the time of its main kernel.
#pragma once

#include "plan/search.hpp"
#include "plan/workload.hpp"

namespace estoc::detail {

bool suits_hopper(const Request& request);
void propose_hopper(Search& search);
double hopper_us(const Request& request, const LaunchPlan& plan, const Workload& work);

void propose_multistage(Search& search);
void propose_small_multistage(Search& search);
double multistage_us(const Request& request, const LaunchPlan& plan, const Workload& work);

void propose_gemv(Search& search, bool may_split);
double gemv_us(const Request& request, const LaunchPlan& plan, const Workload& work);

void propose_depthwise(Search& search);
double depthwise_us(const Request& request, const LaunchPlan& plan, const Workload& work);

// Whether the caller has left everything to the planner, except perhaps `split_k`.
inline bool leaves_kernel_open(Config given) {
  given.split_k = 0;
  return given == Config{};
}

// Whether a tile from a list for row-major results should be transposed, to suit a column-major one.
inline bool suits_transposed_tile(const GemmTraits& traits) {
  return traits.d.layout == Layout::column_major && !traits.d.takes_two_columns() && !traits.conv.exists;
}

}  // namespace estoc::detail
