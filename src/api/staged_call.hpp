// A call whose host arrays are copied to a GPU or the emulator, and whose results are copied back.
#pragma once

#include <deque>

#include "api/staging.hpp"
#include "api/validation.hpp"

namespace estoc::detail {

// The problem as the planner must see it: with the strides and alignment of the device copies, but no memory.
Problem staged_problem(const GemmCall& call, const CallKind& kind, const CallShape& shape);

// Allocates and uploads the device copies.
class StagedCall {
 public:
  StagedCall(Gpu& gpu, const GemmCall& call, const CallKind& kind, const CallShape& shape, void* stream);

  [[nodiscard]] const Problem& problem() const { return problem_; }
  void download() const {
    for (const StagedTensor& output : outputs_) output.download();
  }

 private:
  std::deque<StagedTensor> inputs_, outputs_;
  Problem problem_;
};

}  // namespace estoc::detail
