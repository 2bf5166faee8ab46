// A small product on the fake GPUs, and the fixture that sets them up.
#pragma once

#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <utility>

#include <estoc/estoc.hpp>

#include "../helpers/gemm_reference.hpp"
#include "fake_cuda.hpp"

namespace estoc::test {

inline constexpr int on_host = -1;

// The default config uses split-K, so a call needs a workspace and two kernels. Each result type compiles its own
// reduction kernel.
template <class D = float> class Product {
 public:
  explicit Product(int device, Config config = {.tile = {32, 32}, .split_k = 2}, int k = 256)
      : device_(device), config_(config), k_(k) {}
  Product(const Product&) = delete;
  Product& operator=(const Product&) = delete;
  ~Product() {
    for (void* memory : copies_) fake_cuda().release(memory);
  }

  void run(FakeStream* stream = nullptr, const char* device = "cuda") {
    gemm({.a = a_.at(a_data_), .b = b_.at(b_data_), .d = d_.at(d_data_), .config = config_, .device = device}, stream);
  }

  [[nodiscard]] bool is_right() {
    return as_floats(result()) == expected_buffer(a_, b_, d_, [](float sum, Coordinate) { return sum; });
  }
  [[nodiscard]] bool is_unwritten() const { return std::isnan(float(*d_data_)); }

 private:
  template <class T> T* placed(std::vector<T>& values) {
    if (device_ == on_host) return values.data();
    auto* copy = static_cast<T*>(copies_.emplace_back(fake_cuda().allocate(device_, values.size() * sizeof(T))));
    std::ranges::copy(values, copy);
    return copy;
  }
  [[nodiscard]] std::vector<D> result() const { return {d_data_, d_data_ + d_.buffer.size()}; }
  D* poisoned_result() {
    d_.poison();
    return placed(d_.buffer);
  }

  int device_;
  Config config_;
  int k_;
  std::vector<void*> copies_;
  HostMatrices<f16, Layout::row_major> a_{1, 24, k_, 0, 0, 1};
  HostMatrices<f16, Layout::column_major> b_{1, k_, 16, 0, 0, 2};
  HostMatrices<D, Layout::row_major> d_{1, 24, 16, 0, 0, 3};
  f16 *a_data_ = placed(a_.buffer), *b_data_ = placed(b_.buffer);
  D* d_data_ = poisoned_result();
};

// The library loads the driver, describes a GPU and makes a pool once, so some tests need a new process.
template <class Check> void in_a_new_process(Check check) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto checked = [&] {
    check();
    std::filesystem::remove_all(std::getenv("ESTOC_CACHE_DIR"));
    std::_Exit(int(testing::Test::HasFailure()));
  };
  EXPECT_EXIT(checked(), testing::ExitedWithCode(0), "");
}

class Runtime : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    setenv("ESTOC_NVRTC", "libcuda.so.1", 1);
    setenv("ESTOC_CACHE_DIR", cache().c_str(), 1);
  }
  static void TearDownTestSuite() { std::filesystem::remove_all(cache()); }
  static std::string cache() { return testing::TempDir() + "estoc-runtime-" + std::to_string(getpid()); }

  // The application has GPU 0 current.
  void SetUp() override {
    cuda = {};
    EmulatorOptions options;
    options.schedules = 1;  // replaying another order would restore all memory, other threads' too
    set_emulator_options(options);
    cuda.primary[0].active = true;
    FakeCuda::stack() = {&cuda.primary[0]};
  }
  void TearDown() override {
    EXPECT_EQ(FakeCuda::stack(), std::vector{&cuda.primary[0]});
    EXPECT_TRUE(cuda.allocations.empty());
  }

  [[nodiscard]] bool ran_in(const FakeContext& context) const { return cuda.launches == std::vector(2, &context); }

  // The failure must write nothing, and the same call must work once its cause is gone.
  template <class Kind, class D, class Cause>
  void expect_transient_failure(Product<D>& product, Cause& cause, Cause value,
                                std::initializer_list<const char*> phrases) {
    const Cause before = std::exchange(cause, value);
    EXPECT_TRUE(throws<Kind>([&] { product.run(); }, phrases));
    EXPECT_TRUE(product.is_unwritten());
    cause = before;
    product.run();
    EXPECT_TRUE(product.is_right());
  }

  FakeCuda& cuda = fake_cuda();
};

}  // namespace estoc::test
