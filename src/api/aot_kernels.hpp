// Ahead-of-time compilation: the kernels that calls will need, on GPUs that need not be present.
#pragma once

#include "jit/kernel_source.hpp"

namespace estoc::detail {

// Collects the kernels of many problems, without duplicates.
class AotKernels {
 public:
  explicit AotKernels(std::vector<Hardware> gpus) : gpus_(std::move(gpus)) {}

  // Adds the cost model's choice and the tuned config of any matching GPU, since a call may run with the tuning file or
  // without it.
  void add(const Problem& problem, const Config& config);

  [[nodiscard]] std::vector<KernelSource> sources() const;

 private:
  void add_kernels(const Decision& decision, const Problem& problem);

  std::vector<Hardware> gpus_;
  std::vector<KernelKey> keys_;
};

}  // namespace estoc::detail
