// Stored winners in the planner, and in the plain C++ call.
#include <unistd.h>

#include <estoc/estoc.hpp>
#include <estoc/launch/gemm_checks.hpp>

#include "../helpers/support.hpp"
#include "api/lowering.hpp"
#include "api/tuning_file.hpp"
#include "device/emulator/device.hpp"
#include "jit/cache.hpp"

namespace estoc::test {
namespace {

using namespace detail;

const Tensor operand(reinterpret_cast<void*>(256), DType::f16, {512, 512}, {512, 1}, Tensor::host);
const Config winner{.tile = {64, 64, 64}, .stages = 2, .schedule = Schedule::multistage};

TEST(Tuning, APlanDependsOnlyOnWhatItIsGiven) {
  const Problem problem = describe_gemm(operand, operand, nullptr, operand, "d");
  const Hardware hardware = typical_hardware(arch::Target::sm90);
  const TuningTable empty;
  const TuningTable table(
      empty.text_with(gpu_model_key("one", hardware), request_for(problem, {}, hardware), winner, ""));
  // In turns, so that a remembered plan would show.
  for (const Tuning other : {Tuning{}, Tuning{&empty, "one"}, Tuning{&table, "two"}}) {
    EXPECT_EQ(decide(problem, {}, hardware, {&table, "one"}).plan.tiled.config.schedule, Schedule::multistage);
    EXPECT_EQ(decide(problem, {}, hardware, other).plan.kernel.family, Family::hopper);
  }
}

TEST(Tuning, OnlyConvolutionsThatNeedThemHaveWordsForDepthAndUnequalPadding) {
  const auto words = [](const Dims& x, const Dims& w, const Dims& y, PerAxis padding_after) {
    const auto array = [](const Dims& shape) {
      Dims strides = shape;
      for (int i = shape.size() - 1, step = 1; i >= 0; step *= int(shape[i--])) strides[i] = step;
      return Tensor(operand.data, DType::f16, shape, strides);
    };
    const Convolution conv{ConvPass::fprop, {.padding = 1, .padding_after = padding_after}, ConvLayout::nhwc};
    const Problem problem = lowered({.a = array(x), .b = array(w), .d = array(y)}, kind_of(conv, "d"));
    std::string line;
    for (const std::string& word : words_of(request_for(problem, {}, typical_hardware(arch::Target::sm90))))
      line += word + ' ';
    return line.substr(0, line.find(" groups"));
  };
  EXPECT_EQ(words({2, 5, 6, 8}, {16, 3, 3, 8}, {2, 5, 6, 16}, 1),
            "fprop n=2 h=5 w=6 c=8 k=16 r=3 s=3 pad=1x1 stride=1x1 dilation=1x1");
  EXPECT_EQ(words({2, 6, 8}, {16, 2, 8}, {2, 6, 16}, 0),
            "fprop n=2 h=1 w=6 c=8 k=16 r=1 s=2 pad=0x1 pad_after=0x0 stride=1x1 dilation=1x1");
  EXPECT_EQ(words({2, 4, 5, 6, 8}, {16, 3, 3, 3, 8}, {2, 4, 5, 6, 16}, {}),
            "fprop n=2 depth=4 h=5 w=6 c=8 k=16 t=3 r=3 s=3 pad=1x1x1 stride=1x1x1 dilation=1x1x1");
}

TEST(Tuning, TheCallReadsTheFile) {
  const std::filesystem::path folder = testing::TempDir() + text("estoc-tuning-", getpid());
  const std::string before = cache_directory();
  setenv("ESTOC_CACHE_DIR", folder.c_str(), 1);
  const GemmCall call{.a = operand, .b = operand, .d = operand, .device = "emulator:sm90"};
  EXPECT_FALSE(explain(call).tuned);
  store_tuned_config(emulated_gpu(arch::Target::sm90), describe_gemm(operand, operand, nullptr, operand, "d"), winner,
                     "");
  use_tuning(true);
  EXPECT_TRUE(explain(call).tuned);
  EXPECT_EQ(explain(call).config.tile, winner.tile);
  setenv("ESTOC_CACHE_DIR", before.c_str(), 1);
  use_tuning(true);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace estoc::test
