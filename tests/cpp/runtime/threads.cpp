// Threads that make their first calls together. `make sanitize` runs this under ThreadSanitizer too.
#include <latch>
#include <thread>

#include <estoc/launch/gemm_checks.hpp>

#include "api/tuning_file.hpp"
#include "device/emulator/device.hpp"
#include "product.hpp"

namespace estoc::test {
namespace {

template <class Work> void together(int count, Work work) {
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i)
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      work(i);
    });
}

TEST_F(Runtime, ThreadsShareGpusAndTheEmulator) {
  together(4, [](int thread) {
    const bool emulated = thread == 3;
    for (int repeat = 0; repeat < 3; ++repeat) {
      Product<bf16> product(emulated ? on_host : thread % 2);
      product.run(nullptr, emulated ? "emulator:sm80" : "cuda");
      EXPECT_TRUE(product.is_right());
    }
  });
}

TEST_F(Runtime, ThreadsShareTheCpusWorkers) {
  setenv("ESTOC_NUM_THREADS", "3", 1);
  together(3, [](int thread) {
    HostMatrices<float, Layout::row_major> a(1, thread == 0 ? 1 : 130, 1100, 0, 0, 1), b(1, 1100, 200, 0, 0, 2),
        d(1, a.shape.rows, 200, 0, 0, 3);
    const auto expected = expected_buffer(a, b, d, [](float sum, Coordinate) { return sum; });
    for (int repeat = 0; repeat < 3; ++repeat) {
      d.poison();
      gemm({.a = a.view(), .b = b.view(), .d = d.view(), .device = "cpu"});
      EXPECT_EQ(d.buffer, expected);
    }
  });
}

TEST_F(Runtime, ThreadsPlanWhileOthersStoreTunedConfigs) {
  constexpr Config tuned{.tile = {64, 64, 64}, .stages = 2, .schedule = Schedule::multistage};
  together(4, [&](int thread) {
    const i64 side = 512 + (64 * thread);
    const Tensor x(reinterpret_cast<void*>(256), DType::f16, {side, side}, {side, 1}, Tensor::host);
    const GemmCall call{.a = x, .b = x, .d = x, .device = "emulator:sm90"};
    EXPECT_FALSE(explain(call).tuned);
    detail::store_tuned_config(detail::emulated_gpu(arch::Target::sm90), detail::describe_gemm(x, x, nullptr, x, "d"),
                               tuned, "");
    detail::use_tuning(true);
    EXPECT_TRUE(explain(call).tuned);
  });
}

}  // namespace
}  // namespace estoc::test
