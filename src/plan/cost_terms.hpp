// What the cost models of the kernels share.
#pragma once

#include <cmath>

#include "plan/request.hpp"

namespace estoc::detail {

// Limits that are close to each other add up a little, since they never overlap perfectly.
inline double slowest(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

// The product as a batch of equal matrices, cut into tiles. Groups are taken to be of random sizes.
struct TiledProblem {
  double m, n, k, batches;
  double tiles_m, tiles_n, tiles, steps;
  double a_bytes, b_bytes, result_bytes;  // to or from device memory

  TiledProblem(const Request& request, const KernelSpec& spec, double slices);
  [[nodiscard]] double bytes() const { return a_bytes + b_bytes + result_bytes; }

 private:
  void take_windows(const Request& request, const ConvShape& shape, const KernelSpec& spec);
};

// Without the launch. `spec` has the caller's config, and `g` is its kernel's.
double warp_specialized_us(const Request& request, const KernelSpec& spec, const Geometry& g,
                           const TiledProblem& tiled);
double multistage_us(const Request& request, const KernelSpec& spec, const Geometry& g, const TiledProblem& tiled);
double gemv_us(const Request& request, const KernelSpec& spec, const Geometry& g, const TiledProblem& tiled);

}  // namespace estoc::detail
