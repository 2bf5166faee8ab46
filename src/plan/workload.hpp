// What the cost models of the kernel families share.
#pragma once

#include <cmath>

#include <estoc/launch/launch_plan.hpp>

#include "plan/request.hpp"

namespace estoc::detail {

// Limits that are close to each other add up a little, since they never overlap perfectly.
inline double slowest(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

// Of an SM, with all four of its schedulers. 0 if the kernel decodes nothing.
double decode_cycles_per_element(const KernelSpec& spec, const CostCoefficients& c);

// The main kernel's work as a batch of equal matrices, in the caller's orientation. Groups are taken to be of random
// sizes, and stride phases count as batches.
struct Workload {
  double m, n, k, batches;
  double tiles_m, tiles_n, tiles, steps;
  double a_bytes, b_bytes, result_bytes;  // to or from device memory
  bool is_one_matrix;

  Workload(const ProblemSignature& signature, const LaunchPlan& plan);
  [[nodiscard]] double bytes() const { return a_bytes + b_bytes + result_bytes; }

 private:
  void take_windows(const TiledGemm& tiled, int bytes_per_result);
};

}  // namespace estoc::detail
