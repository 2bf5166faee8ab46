// Instructions that the lanes of a warp run together. The last lane to arrive does the work for all.
#pragma once

#include "device/emulator/memory.hpp"

namespace estoc::detail::emulated {

class Warps final : public WarpUnit, public Observer {
 public:
  Warps(Cluster& cluster, Memory& memory);

  void sync(const char* instruction) override;
  u32 shuffle(Shuffle mode, u32 value, u32 operand) override;
  bool any_lane(bool condition) override;
  void move_matrices(Access access, SharedAddress row, u32* registers, int count, bool transpose) override;
  void mma(arch::MmaSpec spec, void* d, const void* a, const void* b) override;
  void thread_exited(const Thread& thread) override;

 private:
  static constexpr u32 max_lanes = 64;

  struct Warp final : Waitable {
    u64 arrived = 0, exited = 0;  // a bit for each lane; those beyond the warp's size count as exited
    u32 generation = 0;
    const char* instruction = nullptr;
    void* operands[max_lanes] = {};
    [[nodiscard]] std::string describe(u32 detail) const override;
  };

  Warp& warp_of(const Thread& thread) { return warps_[thread.block * per_block_ + thread.index / cluster_.lanes()]; }
  void require_all_lanes(const char* instruction);
  template <class Operands, class Run> void run_collective(const char* instruction, Operands& operands, Run run);

  Cluster& cluster_;
  Memory& memory_;
  u32 per_block_;
  std::vector<Warp> warps_;
};

}  // namespace estoc::detail::emulated
