// Plans for cards that no emulator stands for.
#include "plan/planner.hpp"

#include <estoc/launch/gemm_checks.hpp>

#include "../helpers/support.hpp"
#include "plan/missing_instructions.hpp"

namespace estoc::test {
namespace {

using namespace detail;

TEST(Planner, EveryCandidateFitsItsCard) {
  const Hardware cards[] = {{&nvidia_model(80), 80, 108, 166912, 2e6},
                            {&nvidia_model(86), 86, 82, 101376, 0.9e6},
                            {&nvidia_model(89), 89, 128, 101376, 1e6},
                            {&nvidia_model(100), 100, 148, 232448, 8e6},
                            {&nvidia_model(120), 120, 170, 101376, 1.8e6}};
  constexpr i64 size = 16384;  // so many waves that how full the last one is does not decide
  const void* const address = reinterpret_cast<void*>(256);
  for (const Hardware& card : cards)
    for (const DType type : {DType::bf16, DType::f32, DType::f64, DType::s8, DType::e4m3}) {
      const Tensor operand(address, type, {size, size}, {size, 1}),
          result(address, sum_type(type), {size, size}, {size, 1});
      const Problem problem = describe_gemm(operand, operand, nullptr, result, "d");
      const auto candidates = ranked_candidates(request_for(problem, {}, card));
      for (const auto& [config, predicted_us] : candidates) {
        EXPECT_EQ(config.schedule, Schedule::multistage);
        EXPECT_LE(decide(problem, config, card).plan.block.shared_bytes, card.shared_bytes);
      }
      const Config& best = candidates.front().config;
      const bool simt = type == DType::f32 || (type == DType::e4m3 && card.capability < 89);
      EXPECT_EQ(best.cores, simt ? Cores::simt : Cores::tensor) << name_of(type) << " on sm_" << card.capability;
      // Where f64 is very slow, all tiles take the same time.
      const bool all_tie = candidates.back().predicted_us < 1.01 * candidates.front().predicted_us;
      EXPECT_TRUE(all_tie || best.tile.m * best.tile.n >= 64 * 128) << name_of(type) << " on sm_" << card.capability;
    }
}

TEST(Planner, OnlyLargeProductsAreBoundByMmaSync) {
  const auto is_bound = [](i64 m, DType type) {
    const void* const address = reinterpret_cast<void*>(256);
    const Tensor rows(address, type, {m, 4096}, {4096, 1}), weights(address, type, {4096, 4096}, {1, 4096});
    return is_bound_by_mma_sync(describe_gemm(rows, weights, nullptr, rows, "d"));
  };
  EXPECT_TRUE(is_bound(256, DType::bf16));
  EXPECT_FALSE(is_bound(16, DType::bf16));
  EXPECT_FALSE(is_bound(4096, DType::f32));
  EXPECT_TRUE(lacks_fast_instructions(100) && lacks_fast_instructions(103));
  EXPECT_FALSE(lacks_fast_instructions(90) || lacks_fast_instructions(120));
}

}  // namespace
}  // namespace estoc::test
