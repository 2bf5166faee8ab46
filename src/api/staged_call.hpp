// A checked call on host arrays, for a GPU or the emulator.
#pragma once

#include <deque>

#include "api/staging.hpp"
#include "api/validation.hpp"

namespace estoc::detail {

// As planning must see the copies of the arrays: their strides and alignment, but no memory.
Problem as_staged(const GemmCall& call, const CallKind& kind, const CallShape& shape);

// The copies themselves, uploaded.
class StagedCall {
 public:
  StagedCall(Gpu& gpu, const GemmCall& call, const CallKind& kind, const CallShape& shape, void* stream);

  [[nodiscard]] const Problem& problem() const { return problem_; }
  void download() const { d_.download(); }

 private:
  StagedTensor d_;
  std::deque<StagedTensor> inputs_;
  Problem problem_;
};

}  // namespace estoc::detail
