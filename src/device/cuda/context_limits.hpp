// What a context has of its GPU. A green context, a MIG slice or an MPS client may have fewer multiprocessors than the
// card, and too few of them side by side for a large cluster.
#pragma once

#include <mutex>

#include "device/cuda/driver.hpp"
#include "plan/hardware.hpp"

namespace estoc::detail::cuda {

class ContextLimits {
 public:
  // `whole` as the thread's current context has it. Unchanged if there is none on `device`.
  Hardware narrowed(Hardware whole, int device);

 private:
  int largest_cluster(const Hardware& hardware, int device, int if_unknown);
  Handle probe(int shared_bytes, int device);

  std::mutex mutex_;
  Handle probe_ = nullptr;
};

}  // namespace estoc::detail::cuda
