// Makes two consumers take turns to promote, so that one's wgmmas always run meanwhile. Left alone they can fall in
// step, and the tensor cores then idle while both promote.
#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/tile/named_barriers.hpp>

namespace estoc::detail {

// For all threads of both consumers, which must take equally many turns. It does nothing unless `enforced`.
template <bool enforced> class PromotionTurns {
 public:
  ESTOC_DEVICE explicit PromotionTurns(u32 consumer) : consumer_(consumer) {
    if (consumer_ == 1) pass();
  }
  ESTOC_DEVICE ~PromotionTurns() {
    if (consumer_ == 0) wait();
  }
  PromotionTurns(const PromotionTurns&) = delete;
  PromotionTurns& operator=(const PromotionTurns&) = delete;

  ESTOC_DEVICE void wait() const {
    if constexpr (enforced) arch::barrier_sync(named_barrier::promotion + consumer_, threads);
  }
  ESTOC_DEVICE void pass() const {
    if constexpr (enforced) arch::barrier_arrive(named_barrier::promotion + 1 - consumer_, threads);
  }

 private:
  static constexpr u32 threads = 2 * arch::warpgroup_size;

  u32 consumer_;
};

}  // namespace estoc::detail
