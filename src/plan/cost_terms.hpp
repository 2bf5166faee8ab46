// What the cost models of the kernels share. Their constants are fitted to bench/sweep.py's timings on an H100.
#pragma once

#include <cmath>

#include "plan/request.hpp"

namespace estoc::detail {

inline constexpr double cycles_per_us = 1870;
inline constexpr double memory_efficiency = 0.932;

// Limits that are close to each other add up a little, since they never overlap perfectly.
inline double slowest(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

inline double memory_rate(const Request& request) { return memory_efficiency * request.hardware.bytes_per_us; }

// The product as a batch of like matrices, cut into tiles. Groups are taken to be of random sizes.
struct Load {
  double m, n, k, batches;
  double down, across, tiles, steps;
  double a_bytes, b_bytes, result_bytes;  // that memory moves

  Load(const Request& request, const KernelSpec& spec, double slices);
  [[nodiscard]] double bytes() const { return a_bytes + b_bytes + result_bytes; }

 private:
  void take_windows(const Request& request, const ConvShape& shape, const KernelSpec& spec);
};

// Without the launch. `spec` has the caller's config, and `g` is its kernel's.
double warp_specialized_us(const Request& request, const KernelSpec& spec, const Geometry& g, const Load& load);
double multistage_us(const Request& request, const KernelSpec& spec, const Geometry& g, const Load& load);
double gemv_us(const Request& request, const KernelSpec& spec, const Geometry& g, const Load& load);

}  // namespace estoc::detail
