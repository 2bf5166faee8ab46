// A checked call on host arrays, for a GPU or the emulator.
#pragma once

#include <deque>

#include "api/call_kind.hpp"
#include "api/staging.hpp"

namespace estoc::detail {

// As planning must see the copies of the arrays: their strides and alignment, but no memory.
GemmProblem as_staged(const GemmCall& call, const CallKind& kind);

// The copies themselves, uploaded.
class StagedCall {
 public:
  StagedCall(Gpu& gpu, const GemmCall& call, const CallKind& kind, void* stream);

  [[nodiscard]] const GemmProblem& problem() const { return problem_; }
  void download() const { d_.download(); }

 private:
  StagedTensor d_;
  std::deque<StagedTensor> inputs_;
  GemmProblem problem_;
};

}  // namespace estoc::detail
