// A ring of shared-memory stages between one producer thread and the consumer warps of a cluster. Each stage has two
// mbarriers: `full`, on which its loads land, and `empty`, on which the consumers release it.
#pragma once

#include <estoc/arch/instructions.hpp>

namespace estoc::detail {

// For the whole warp. ptxas would compute a lane's value anew in each step of a loop, but cannot repeat a shuffle.
ESTOC_DEVICE u32 in_register(u32 value) { return arch::shuffle(value, arch::lane_index()); }

}  // namespace estoc::detail

namespace estoc {

// Every thread keeps its own copy, which is its position in the ring. With several `blocks` that multicast to each
// other, a stage is free once the consumers of all of them have released it. `blocks` may be 0, and is then given to
// the constructor.
template <int stages, int blocks = 1> class Pipeline {
 public:
  static constexpr int shared_bytes = 16 * stages;

  ESTOC_DEVICE explicit Pipeline(arch::SharedAddress barriers, u32 block_count = blocks)
      : barriers_(barriers), blocks_(block_count) {}

  // For one whole warp, before a block or cluster barrier. `consumer_warps` of each block release each stage.
  // `copying_threads` arrive on its full barrier too, each when its own copies have landed.
  ESTOC_DEVICE void init(u32 consumer_warps) const { init(consumer_warps, 0); }
  ESTOC_DEVICE void init(u32 consumer_warps, u32 copying_threads) const {
    // One lane does all stages. With a lane for each, the instructions would be serialized with a fence each, and take
    // 0.5 us.
    if (arch::elect_one()) {
      ESTOC_UNROLL
      for (int stage = 0; stage < stages; ++stage) {
        arch::mbarrier_init(full(stage), 1 + copying_threads);
        arch::mbarrier_init(empty(stage), consumer_warps * blocks_);
      }
    }
    arch::fence_mbarrier_init();
  }

  [[nodiscard]] ESTOC_DEVICE u32 stage() const { return stage_; }

  // The position in a ring of twice as many slots, for data that is loaded ahead of its stage.
  [[nodiscard]] ESTOC_DEVICE u32 slot() const { return stage_ + parity_ * stages; }

  ESTOC_DEVICE void advance() {
    if (++stage_ == stages) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

  ESTOC_DEVICE void skip(u32 count) {
    parity_ ^= (stage_ + count) / stages % 2;
    stage_ = (stage_ + count) % stages;
  }

  // Producer: waits until the stage is free, and returns the barrier on which `bytes` of loads must land. A new
  // barrier passes a wait on parity 1, so the first round waits for nothing. Only one thread `expects` them.
  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress acquire(u32 bytes) const { return acquire(bytes, true); }
  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress acquire(u32 bytes, bool expects) const {
    arch::mbarrier_wait(empty(stage_), parity_ ^ 1);
    if (expects) arch::mbarrier_arrive_expect(full(stage_), bytes);
    return full(stage_);
  }

  // Producer, at the end: other blocks still arrive on this block's barriers, so it must outlive their last release.
  ESTOC_DEVICE void drain() {
    if (blocks_ > 1)
      for (int i = 0; i < stages; ++i, advance()) arch::mbarrier_wait(empty(stage_), parity_ ^ 1);
  }

  // Consumer: waits until the stage is loaded.
  ESTOC_DEVICE void wait() const { arch::mbarrier_wait(full(stage_), parity_); }

  // Consumer, a whole warp, once all its lanes have finished reading `stage`.
  ESTOC_DEVICE void release(u32 stage) const {
    const u32 lane = arch::lane_index();
    if constexpr (blocks == 1) {
      if (lane == 0) arch::mbarrier_arrive(empty(stage));
    } else {
      if (lane < blocks_) arch::mbarrier_arrive_remote(arch::in_block(empty(stage), lane));
    }
  }

  // The same in fewer instructions, for one more register. It takes the whole warp's `release_address`.
  ESTOC_DEVICE static void release_at(arch::SharedAddress address, u32 stage) {
    if (address == 0) return;
    if constexpr (blocks == 1)
      arch::mbarrier_arrive(address + 8 * stage);
    else
      arch::mbarrier_arrive_remote(address + 8 * stage);
  }
  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress release_address() const {
    const u32 lane = arch::lane_index();
    return detail::in_register(lane >= blocks_ ? 0 : blocks == 1 ? empty(0) : arch::in_block(empty(0), lane));
  }

 private:
  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress full(u32 stage) const { return barriers_ + 8 * stage; }
  [[nodiscard]] ESTOC_DEVICE arch::SharedAddress empty(u32 stage) const { return full(stages + stage); }

  arch::SharedAddress barriers_;
  u32 blocks_, stage_ = 0, parity_ = 0;
};

}  // namespace estoc
