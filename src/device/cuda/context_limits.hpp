// The part of a GPU that a context may use. A green context, a MIG slice or an MPS client may have fewer SMs than the
// GPU, and too few in one GPC for a large cluster.
#pragma once

#include <mutex>

#include "device/cuda/driver.hpp"
#include "plan/hardware.hpp"

namespace estoc::detail::cuda {

class ContextLimits {
 public:
  // `hardware`, limited to what the thread's current context may use. Unchanged if there is no context on `device`.
  Hardware narrowed(Hardware hardware, int device);

 private:
  int largest_cluster(const Hardware& hardware, int device, int if_unknown);
  Handle probe(int shared_bytes, int device);

  std::mutex mutex_;
  Handle probe_ = nullptr;
};

}  // namespace estoc::detail::cuda
