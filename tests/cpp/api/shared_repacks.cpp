// The passes of a convolution share their copies of an input. This runs below the calls, which copy host arrays anew.
#include <deque>

#include "../helpers/conv_reference.hpp"
#include "api/devices.hpp"
#include "api/gpu_launch.hpp"
#include "api/lowering.hpp"
#include "plan/planner.hpp"

namespace estoc::test {
namespace {

using namespace detail;

class SharedRepack : public testing::Test {
 protected:
  // Checks the result, and returns the bytes that the call allocated.
  i64 run(ConvPass pass, ConvArray<f16>& a, ConvArray<f16>& b, SharedRepacks* shared) {
    const Index extents = test_.arrays_of(pass)[2];
    ConvArray<float> d(extents, Storage::channels_last, 4);
    ConvArray<double> expected(extents, Storage::channels_last, 0);
    test_.convolve(pass, a, b, expected);
    const GemmCall call{.a = on_gpu(a), .b = on_gpu(b), .d = on_gpu(d)};
    const Problem problem = lowered(call, kind_of(of_two_axes(pass, {.padding = 1}, ConvLayout::nchw), "d"));
    i64 allocated = 0;
    const auto allocate = [&](std::size_t bytes) {
      allocated += i64(bytes);
      return memory_.emplace_back(gpu_, bytes, nullptr).data();
    };
    run_on_gpu(gpu_, problem, decide(problem, {}, gpu_.hardware()).plan, allocate, nullptr, shared);
    gpu_.download(d.values.data(), call.d.data, d.values.size() * sizeof(float), nullptr);
    addresses_.erase(&d);
    EXPECT_TRUE(std::ranges::equal(d.values, expected.values));
    return allocated;
  }

  const ConvCase test_{.x = {2, 64, 5, 5}, .w = {64, 64, 3, 3}, .padding = 1};

 private:
  template <class T> Tensor on_gpu(const ConvArray<T>& array) {
    Tensor tensor = array.in();
    void*& address = addresses_[&array];
    if (address == nullptr) {
      address = memory_.emplace_back(gpu_, array.values.size() * sizeof(T), nullptr).data();
      gpu_.upload(address, tensor.data, array.values.size() * sizeof(T), nullptr);
    }
    tensor.data = address;
    return tensor;
  }

  Gpu& gpu_ = device_for_host_arrays("emulator:sm90").gpu();
  std::deque<GpuMemory> memory_;
  std::map<const void*, void*> addresses_;
};

TEST_F(SharedRepack, OnlyTheFirstPassCopiesDy) {
  using enum ConvPass;
  ConvArray<f16> x(test_.x, Storage::channels_first, 1), w(test_.w, Storage::channels_last, 2);
  ConvArray<f16> dy(test_.y(), Storage::channels_first, 3), other_dy(test_.y(), Storage::channels_first, 5);
  const i64 alone = run(wgrad, dy, x, nullptr), bytes_of_image = std::ssize(dy.values) * i64(sizeof(f16));
  SharedRepacks shared;
  run(dgrad, dy, w, &shared);
  EXPECT_EQ(run(wgrad, dy, x, &shared), alone - bytes_of_image);
  EXPECT_EQ(run(wgrad, dy, x, &shared), alone - 2 * bytes_of_image);
  // Only x's copy is found, and it does not come first in the workspace.
  EXPECT_EQ(run(wgrad, other_dy, x, &shared), alone);
  // A transposed convolution swaps their roles.
  EXPECT_EQ(run(wgrad, x, dy, &shared), alone - 2 * bytes_of_image);
}

}  // namespace
}  // namespace estoc::test
