// wgmma. Shared memory is read only when a thread waits, and until then that thread's accumulators hold NaN, or -1.
#pragma once

#include <array>
#include <deque>

#include "device/emulator/commit_groups.hpp"
#include "device/emulator/warps.hpp"

namespace estoc::detail::emulated {

class Wgmma final : public WgmmaUnit, public Observer {
 public:
  Wgmma(Cluster& cluster, Memory& memory, Warps& warps);

  void fence() override;
  void multiply(WgmmaOperands operands, void* accumulators, const void* a_registers) override;
  void commit() override { threads_[cluster_.current().id].thread_parts.commit(); }
  void wait(int pending) override;
  void thread_exited(const Thread& thread) override;

 private:
  // One instruction of a whole warpgroup.
  struct Instruction {
    WgmmaOperands operands;
    int issued = 0, retired = 0;  // by this many threads
    std::vector<float> values{};  // 64 rows; empty until computed
    std::vector<float> a{};       // by K, if it came in registers
    std::vector<u8> places{};     // of a sparse A: the K of each kept value, laid out like `a`
  };
  struct Warpgroup final : Waitable {
    std::deque<Instruction> instructions;
    u64 dropped = 0;  // from the front
    [[nodiscard]] std::string describe(u32 detail) const override;
  };
  // One thread's part in an instruction.
  struct ThreadPart {
    u64 instruction;
    float* registers;
    const void* a_registers;  // or the metadata, or null
    std::size_t a_size;
    std::array<char, 16> a_bytes{};  // as they were at its issue
  };
  // The true values of registers that instructions in flight are writing. Integers are kept as their bits.
  struct Accumulators {
    float* registers;
    std::vector<float> values;
    int in_flight;
  };
  struct ThreadState {
    bool fenced = false;
    u64 issued = 0;
    CommitGroups<ThreadPart> thread_parts;
    std::vector<Accumulators> accumulators;
  };

  struct SharedOperand {
    DType type;
    u64 descriptor;
    arch::Major major;
    int extent, k_bytes;
  };

  static SharedOperand a_of(const WgmmaOperands& operands);
  static SharedOperand b_of(const WgmmaOperands& operands);
  Warpgroup& current_warpgroup();
  template <class Visit> void for_chunks(const SharedOperand& operand, Visit visit);
  void read_operand(const SharedOperand& operand, float* by_k);
  void read_metadata(Instruction& instruction, u32 metadata);
  void compute(Instruction& instruction);
  void hold(float* registers, int count);
  void retire(const ThreadPart& thread_part);

  Cluster& cluster_;
  Memory& memory_;
  Warps& warps_;
  std::vector<Warpgroup> warpgroups_;
  std::vector<ThreadState> threads_;
};

}  // namespace estoc::detail::emulated
