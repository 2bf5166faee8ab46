// From sm_90 on: green contexts and their clusters, dependent launches in graphs, and GPUs that NVRTC does not know.
#include "product.hpp"

namespace estoc::test {
namespace {

constexpr int long_k = 4096;  // for which the planner splits a small product over a cluster of four

class Hopper : public Runtime {
 protected:
  void SetUp() override {
    Runtime::SetUp();
    cuda.capability = 90;
    cuda.multiprocessors = 132;
  }

  // The launch shape of a product with no config, so that the planner chooses freely.
  LaunchShape planned_shape(FakeStream* stream) {
    Product product(0, {}, long_k);
    cuda.shapes.clear();
    product.run(stream);
    EXPECT_TRUE(product.is_right());
    return cuda.shapes.at(0);
  }
};

TEST_F(Hopper, EachContextGetsClustersThatItCanRun) {
  in_a_new_process([&] {
    cuda.driver_version = 12060;
    EXPECT_EQ(planned_shape(nullptr).cluster, 4);
    FakeContext green{.device = 0, .active = true, .green_multiprocessors = 64, .largest_cluster = 2, .id = 1};
    FakeStream stream{&green};
    EXPECT_LE(planned_shape(&stream).cluster, 2);
    EXPECT_EQ(cuda.launches.back(), &green);
    EXPECT_EQ(planned_shape(nullptr).cluster, 4);

    Product given(0, {.tile = {64, 64}, .split_k = 4, .reduction = Reduction::cluster});
    EXPECT_TRUE(throws<ArgumentError>([&] { given.run(&stream); }, {"cluster has more blocks", "CUDA context"}));
    EXPECT_TRUE(given.is_unwritten());

    green = {.device = 0, .active = true, .green_multiprocessors = 2, .id = 2};  // another, at the same address
    FakeCuda::stack().push_back(&green);
    EXPECT_LE(planned_shape(nullptr).grid.x, 2);
  });
}

TEST_F(Hopper, WithoutPtxOnlyAWholeGpuGetsClusters) {
  in_a_new_process([&] {
    cuda.compiles_ptx = false;
    EXPECT_EQ(planned_shape(nullptr).cluster, 4);
    FakeContext green{.device = 0, .active = true, .green_multiprocessors = 64, .largest_cluster = 1};
    FakeStream stream{&green};
    EXPECT_EQ(planned_shape(&stream).cluster, 1);
  });
}

TEST_F(Hopper, OnlyLaterDriversCaptureDependentLaunches) {
  for (const int version : {12020, 12030})
    in_a_new_process([&] {
      cuda.driver_version = version;
      FakeStream plain{&cuda.primary[0]}, captured{&cuda.primary[0], true};
      EXPECT_TRUE(planned_shape(&plain).dependent);
      EXPECT_EQ(planned_shape(&captured).dependent, version == 12030);
    });
}

TEST_F(Runtime, GpusThatNvrtcDoesNotKnow) {
  for (const auto& gpu : {std::pair{107, "sm_100"}, {130, "compute_120"}})
    in_a_new_process([&] {
      cuda.capability = gpu.first;
      cuda.memory_khz = 0;
      Product product(0, {.tile = {32, 32}, .split_k = 1});
      product.run();
      EXPECT_TRUE(product.is_right());
      EXPECT_EQ(cuda.arch, gpu.second);
    });
}

}  // namespace
}  // namespace estoc::test
