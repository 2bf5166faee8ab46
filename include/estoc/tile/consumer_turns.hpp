// Makes consumer warpgroups take turns at one part of a loop, so that some always multiply while the others do other
// work. Left alone they can fall in step, and the tensor cores then idle.
#pragma once

#include <estoc/arch/instructions.hpp>

namespace estoc {

// For all threads of the consumers, which must take equally many turns, starting with consumer 0. It uses a named
// barrier for each, and does nothing if there is only one.
template <int consumers, u32 first_barrier = 1> class ConsumerTurns {
  static_assert(first_barrier >= 1 && first_barrier + consumers <= 16, "the named barriers are 1 to 15");

 public:
  ESTOC_DEVICE explicit ConsumerTurns(u32 consumer) : consumer_(consumer) {
    if (consumer_ == consumers - 1) pass();
  }
  ESTOC_DEVICE ~ConsumerTurns() {
    if (consumer_ == 0) wait();
  }
  ConsumerTurns(const ConsumerTurns&) = delete;
  ConsumerTurns& operator=(const ConsumerTurns&) = delete;

  ESTOC_DEVICE void wait() const {
    if constexpr (consumers > 1) arch::barrier_sync(first_barrier + consumer_, threads);
  }
  ESTOC_DEVICE void pass() const {
    if constexpr (consumers == 2)
      arch::barrier_arrive(first_barrier + 1 - consumer_, threads);
    else if constexpr (consumers > 2)
      arch::barrier_arrive(first_barrier + (consumer_ + 1) % consumers, threads);
  }

 private:
  static constexpr u32 threads = 2 * arch::warpgroup_size;

  u32 consumer_;
};

}  // namespace estoc
