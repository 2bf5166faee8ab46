// A problem that needs memory around its product: for partial results, unquantized floats, gathered scales, or a
// convolution's accumulators. They play the parts that they do in a GPU's workspace.
#pragma once

#include <estoc/launch/partials_layout.hpp>

#include "device/cpu/method.hpp"

namespace estoc::detail::cpu {

class SinkWorkspace {
 public:
  static bool is_needed(const Problem& problem);
  explicit SinkWorkspace(const Problem& problem);

  [[nodiscard]] i64 bytes() const { return bytes_; }

  // `multiply` runs a method.
  void run(void (*multiply)(const Problem&)) const;

 private:
  void reserve(WorkspaceRange& range) { range.offset = std::exchange(bytes_, bytes_ + round_up(range.bytes, 64LL)); }
  [[nodiscard]] Problem in_workspace(char* workspace) const;
  void finish(const Problem& placed, char* workspace) const;

  const Problem& problem_;
  std::vector<PartialsLayout> partials_;  // for each sink
  WorkspaceRange scales_, accumulators_;
  i64 bytes_ = 0;
};

}  // namespace estoc::detail::cpu
