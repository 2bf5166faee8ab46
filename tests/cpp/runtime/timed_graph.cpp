// The graphs that `estoc bench` times where there is no PyTorch.
#include "device/cuda/timed_graph.hpp"

#include "device/cuda/device.hpp"
#include "product.hpp"

namespace estoc::test {
namespace {

using detail::cuda::TimedGraph;

TEST_F(Runtime, AGraphIsCapturedAndTimedOnItsOwnGpu) {
  detail::Gpu& gpu = detail::cuda_gpu(1);
  auto* stream = static_cast<FakeStream*>(detail::cuda::create_stream(gpu));
  EXPECT_EQ(stream->context, &cuda.primary[1]);
  {
    bool was_capturing = false;
    TimedGraph graph(gpu, stream, [&] { was_capturing = stream->capturing; });
    EXPECT_TRUE(was_capturing && !stream->capturing);
    EXPECT_EQ(graph.replay_us(), 250);
    EXPECT_EQ(cuda.graph_launches, 1);
  }
  EXPECT_EQ(cuda.graph_objects, 0);
}

TEST_F(Runtime, AFailedCaptureEndsAndLeavesNothing) {
  detail::Gpu& gpu = detail::cuda_gpu(0);
  auto* stream = static_cast<FakeStream*>(detail::cuda::create_stream(gpu));
  EXPECT_THROW(TimedGraph(gpu, stream, [&] { gpu.check_may_wait(stream); }), ArgumentError);
  EXPECT_THROW(TimedGraph(gpu, stream, [&] { stream->spoiled = true; }), DeviceError);
  EXPECT_FALSE(stream->capturing);
  EXPECT_EQ(cuda.graph_objects, 0);
}

}  // namespace
}  // namespace estoc::test
