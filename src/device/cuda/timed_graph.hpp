// Times work as a CUDA graph, so that the host's share of a launch does not count. For the benchmarks.
#pragma once

#include <memory>

#include "device/cuda/driver.hpp"
#include "jit/gpu.hpp"

namespace estoc::detail::cuda {

// In the context that `Gpu::activate` chooses for the default stream. It lasts as long as that context.
Handle create_stream(Gpu& gpu);

class TimedGraph {
 public:
  // Captures all that `work` queues on the stream.
  TimedGraph(Gpu& gpu, Handle stream, const std::function<void()>& work);

  // Launches the graph on its stream, waits for it, and returns the time that it took on the GPU.
  double replay_us();

 private:
  using Owned = std::unique_ptr<void, int (*)(Handle)>;

  Gpu& gpu_;
  Handle stream_;
  Owned executable_, start_, end_;
};

}  // namespace estoc::detail::cuda
