// The kernels that a call will need on cards that need not be here.
#pragma once

#include "jit/kernel_source.hpp"

namespace estoc::detail {

// Gathers them over many problems, each once.
class AotKernels {
 public:
  explicit AotKernels(std::vector<Hardware> cards) : cards_(std::move(cards)) {}

  // Both the model's choice and any stored winner of a like card, since a call may run with the file or without it.
  void add(const Problem& problem, const Config& config);

  [[nodiscard]] std::vector<KernelSource> sources() const;

 private:
  void add_kernels(const Decision& decision, const Problem& problem);

  std::vector<Hardware> cards_;
  std::vector<KernelKey> keys_;
};

}  // namespace estoc::detail
