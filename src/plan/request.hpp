#pragma once

#include <estoc/op/conv_plan.hpp>

#include "plan/hardware.hpp"

namespace estoc::detail {

// What the choice of a config depends on, and nothing else.
struct Request {
  Hardware hardware;
  i64 m, n, k, batches;  // n counts the columns of B; groups count as batches
  KernelSpec wanted;     // with the caller's partial config
  GemmForms forms;
  int source_bytes;  // that the epilogue reads from whole matrices for each result
  int instructions;  // that it takes for each result, roughly
  std::optional<ConvForms> conv{};
  std::optional<ConvPass> pointwise{};
  bool batch_invariant = false;
  bool sum_may_wrap = true;

  [[nodiscard]] KernelSpec spec_for(const Config& config) const;  // completed
  // With the extents that this kernel works on, which for a convolution depend on it. Stride phases count as batches.
  [[nodiscard]] Request as_tiled_by(const KernelSpec& spec) const;
  bool operator==(const Request&) const = default;
};

Request request_for(const GemmProblem& problem, const Config& config, const Hardware& hardware);

}  // namespace estoc::detail
