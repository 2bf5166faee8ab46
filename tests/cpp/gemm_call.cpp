// estoc::gemm from plain C++.
#include <thread>

#include <estoc/estoc.hpp>

#include "reference.hpp"

namespace estoc::test {
namespace {

template <class T, class D>
void check_on(const char* device, int m, int n, int k, int padding, const Config& config = {}) {
  HostMatrices<T, Layout::row_major> a(2, m, k, padding, padding, 1);
  HostMatrices<T, Layout::column_major> b(1, k, n, padding, padding, 2);
  HostMatrices<float, Layout::row_major> c(2, m, n, 0, 0, 3);
  HostMatrices<D, Layout::row_major> d(2, m, n, padding, padding, 4);
  d.poison();
  const auto expected = expected_buffer(a, b, d, [&](float sum, Coordinate at) { return 2 * sum - c.view()[at]; });
  gemm({.a = a.view(),
        .b = b.view(),
        .c = c.view(),
        .d = d.view(),
        .alpha = 2,
        .beta = -1,
        .config = config,
        .device = device});
  EXPECT_EQ(as_floats(d.buffer), expected) << device;
}

TEST(GemmCall, Cpu) {
  check_on<f16, bf16>("cpu", 37, 53, 300, 3);
  check_on<float, float>("cpu", 150, 170, 520, 1);
  check_on<double, double>("cpu", 1, 70, 9, 0);
}

TEST(GemmCall, EmulatedHopper) {
  check_on<bf16, bf16>("emulator:sm90", 72, 136, 136, 8,
                       {.tile = {128, 64}, .cluster = {1, 2}, .schedule = Schedule::pingpong});
}

TEST(GemmCall, EmulatedAmpereWithRepackAndSplitK) {
  check_on<f16, float>("emulator:sm80", 21, 35, 150, 1, {.tile = {64, 64}, .split_k = 2});
}

TEST(GemmCall, ThreadsShareTheCpu) {
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) thread = std::jthread([] { check_on<float, float>("cpu", 130, 140, 150, 0); });
}

TEST(GemmCall, BadInputWritesNothing) {
  std::vector<float> x(64, 1), d(64, 7);
  const Tensor square = row_major(x.data(), 8, 8), result = row_major(d.data(), 8, 8);
  const auto refuses = [](const GemmCall& call, std::initializer_list<const char*> phrases) {
    return throws<Error>([&] { gemm(call); }, phrases);
  };
  EXPECT_TRUE(refuses({.a = row_major(x.data(), 8, 4), .b = square, .d = result}, {"4 columns", "8 rows"}));
  EXPECT_TRUE(refuses({.a = square, .b = square, .d = row_major(d.data(), 4, 8)}, {"d has shape (4, 8)"}));
  EXPECT_TRUE(refuses({.a = square, .b = result, .d = result}, {"d overlaps b"}));
  EXPECT_TRUE(refuses({.a = square, .b = square, .d = row_major(d.data(), 8, 8, 4)}, {"elements overlap"}));
  EXPECT_TRUE(
      refuses({.a = Tensor(nullptr, DType::f32, {8, 8}, {8, 1}), .b = square, .d = result}, {"a has a null pointer"}));
  EXPECT_TRUE(
      refuses({.a = Tensor(x.data(), DType::f32, {8, 8}, {1}), .b = square, .d = result}, {"one stride for each"}));
  EXPECT_TRUE(refuses({.a = row_major(x.data(), -8, 8), .b = square, .d = result}, {"negative"}));
  EXPECT_TRUE(refuses({.a = row_major(x.data(), 1LL << 62, 8), .b = square, .d = result}, {"too large"}));
  EXPECT_TRUE(refuses({.a = square, .b = Tensor(x.data(), DType::f32, {8, 8}, {8, 1}, 0), .d = result},
                      {"b is on cuda:0", "a is on the host"}));
  EXPECT_EQ(d, std::vector<float>(64, 7));
}

TEST(GemmCall, GpuArraysNeverRunOnTheCpu) {
  std::vector<f16> memory(128);
  const Tensor x(memory.data(), DType::f16, {8, 8}, {8, 1}, 0), d(memory.data() + 64, DType::f16, {8, 8}, {8, 1}, 0);
  EXPECT_TRUE(throws<ArgumentError>([&] { gemm({.a = x, .b = x, .d = d, .device = "cpu"}); },
                                    {"GPU arrays run where they are"}));
}

}  // namespace
}  // namespace estoc::test
