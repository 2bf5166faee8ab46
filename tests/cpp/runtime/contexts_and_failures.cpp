// What one healthy GPU cannot show: a second one, and each way in which a driver or a compiler fails.
#include <thread>

#include "product.hpp"

namespace estoc::test {
namespace {

TEST_F(Runtime, ArraysOnASecondGpu) {
  Product product(1);
  product.run();
  EXPECT_TRUE(product.is_right());
  EXPECT_TRUE(ran_in(cuda.primary[1]));
}

TEST_F(Runtime, HostArraysGoToTheNamedGpuOrTheCurrentOne) {
  for (const auto& [name, device] : {std::pair{"cuda:1", 1}, {"cuda", 0}}) {
    Product product(on_host);
    cuda.launches.clear();
    product.run(nullptr, name);
    EXPECT_TRUE(product.is_right());
    EXPECT_TRUE(ran_in(cuda.primary[device]));
  }
  EXPECT_TRUE(throws<DeviceError>([] { Product(on_host).run(nullptr, "cuda:2"); }, {"no cuda:2", "2 GPUs"}));
}

TEST_F(Runtime, AContextOfTheCallersIsUsed) {
  FakeContext own{0, true};
  FakeStream stream{&own};
  Product product(0);
  product.run(&stream);
  EXPECT_TRUE(ran_in(own));
  cuda.launches.clear();
  FakeCuda::stack().push_back(&own);
  product.run();
  FakeCuda::stack().pop_back();
  EXPECT_TRUE(ran_in(own));
  EXPECT_TRUE(product.is_right());
}

TEST_F(Runtime, AStreamOfAnotherGpuIsRefused) {
  FakeStream stream{&cuda.primary[0]};
  Product product(1);
  EXPECT_TRUE(throws<ArgumentError>([&] { product.run(&stream); }, {"stream belongs to cuda:0", "for cuda:1"}));
  EXPECT_TRUE(product.is_unwritten());
}

TEST_F(Runtime, AThreadWithNoContextKeepsNone) {
  Product product(0);
  std::thread([&] {
    product.run();
    EXPECT_TRUE(FakeCuda::stack().empty());
  }).join();
  EXPECT_TRUE(product.is_right());
}

TEST_F(Runtime, AfterAResetOfTheContext) {
  Product(1).run();
  cuda.primary[1].active = false;
  Product product(1);
  product.run();
  EXPECT_TRUE(product.is_right());
}

TEST_F(Runtime, ACallThatMustSynchronizeLeavesACaptureValid) {
  FakeStream stream{&cuda.primary[0], true};
  EXPECT_TRUE(throws<ArgumentError>([&] { Product(on_host).run(&stream); }, {"being captured"}));
  Product(0).run(&stream);
  EXPECT_TRUE(ran_in(cuda.primary[0]));
  EXPECT_FALSE(stream.spoiled);
}

TEST_F(Runtime, OutOfMemoryAtEachAllocation) {
  for (const u64 room : {0, 2000, 15000, 23000}) {  // the result, a, b and the workspace
    Product product(on_host);
    expect_transient_failure<DeviceError>(product, cuda.free_bytes, room, {"cuda:0 has no room for"});
  }
}

TEST_F(Runtime, AFailedCompilation) {
  Product<f16> product(0);
  expect_transient_failure<CompileError>(product, cuda.compiler_fails, true, {"could not compile", "the log"});
}

TEST_F(Runtime, AForkedChild) {
  Product product(0);
  expect_transient_failure<DeviceError>(product, cuda.forked, true, {"forked child"});
}

TEST_F(Runtime, AnOldDriverOrOneWithoutPools) {
  in_a_new_process([&] {
    Product first(0), second(0), third(1);
    cuda.driver_version = 12000;
    EXPECT_TRUE(throws<DeviceError>([&] { first.run(); }, {"CUDA 12.0", "too old", "12.1 or later"}));
    cuda.driver_version = 12040;
    expect_transient_failure<DeviceError>(second, cuda.load_status, 200,
                                          {"CUDA 12.4", "NVRTC 13.99", "nvidia-cuda-nvrtc-cu12==12.9"});
    EXPECT_EQ(cuda.libraries, 2);
    expect_transient_failure<DeviceError>(third, cuda.has_pools, false, {"no stream-ordered memory pools"});
  });
}

}  // namespace
}  // namespace estoc::test
