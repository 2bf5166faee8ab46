// Checks every access of a cluster, and remembers which parts of shared memory asynchronous work is using.
#pragma once

#include <cstdlib>
#include <memory>

#include "device/emulator/cluster.hpp"
#include "device/emulator/image.hpp"
#include "device/emulator/previous_kernel.hpp"

namespace estoc::detail::emulated {

// As on a GPU, where the system reserves the first KiB.
inline constexpr SharedAddress shared_base = 1024;

struct SharedLocation {
  u32 block;
  SharedAddress address;

  SharedLocation operator+(u32 bytes) const { return {block, address + bytes}; }
};

class Memory final : public MemoryUnit {
 public:
  Memory(Cluster& cluster, const Image& image, PreviousKernel& previous);

  void check_pointer(const void* pointer, u64 bytes, Access access) override;
  void report_misaligned(const void* pointer, u64 alignment) override;
  void check_word(const void* pointer, u32 bytes, Access access) override;
  void* shared_memory() override { return blocks_[cluster_.current().block].bytes.get(); }
  SharedAddress shared_address(const void* pointer) override;
  SharedAddress in_block(SharedAddress address, u32 rank) override;
  void access_shared(SharedAddress address, void* value, u32 bytes, Access access, bool remote) override;
  void fence_async_shared() override;
  void wait_for_previous_kernel() override { previous_.wait(); }

  // In what follows `what` names the instruction, for messages, and a fault is reported for the current thread.
  void check_global(const void* pointer, u64 bytes, u32 alignment, Access access, const char* what);
  SharedLocation locate(SharedAddress address, u32 bytes, u32 alignment, bool remote, const char* what);
  void check_shared(SharedLocation location, u32 bytes, const char* what);
  [[nodiscard]] u8* data(SharedLocation location) const {
    if (location.address - shared_base < shared_bytes_)
      return blocks_[location.block].bytes.get() + (location.address - shared_base);
    const Variable& variable = *variable_at(location.address, 1);
    return reinterpret_cast<u8*>(variable.host->data()) + (location.address - variable.address);
  }
  [[nodiscard]] u64 global_writes() const { return global_writes_; }

  // After the run, for accesses that the compiler hid from the checks.
  void check_shared_variables() const;

  // An ordinary load or store.
  void touch(SharedLocation location, u32 bytes, Access access, const char* what);

  // Asynchronous work, at most one aligned 16-byte chunk at a time. `swizzle` is the pattern that it uses.
  void begin_write(SharedLocation location, u32 bytes, const char* what, arch::Swizzle swizzle = arch::Swizzle::none);
  void end_write(SharedLocation location, const void* from, u32 bytes);
  void begin_read(SharedLocation location, const char* what, arch::Swizzle swizzle);
  void end_read(SharedLocation location) { --chunk(location).readers; }
  // Records an ordinary write or a cp.async, which TMA and wgmma cannot see before a proxy fence.
  void mark_unfenced(SharedLocation location);

  void mark_mbarrier(SharedLocation location) { chunk(location).mbarrier_bytes |= byte_mask(location, 8); }
  bool holds_mbarrier(SharedLocation location) {
    return (~chunk(location).mbarrier_bytes & byte_mask(location, 8)) == 0;
  }

  // Registers that a wgmma is writing; the thread must not touch them.
  std::vector<Range>& busy_registers(const Thread& thread) { return threads_[thread.id].busy_registers; }

 private:
  struct Chunk {
    const char* writing = nullptr;  // the asynchronous instructions that last began here,
    const char* reading = nullptr;
    u64 unfenced_since = 0;
    u16 writer = 0, reader = 0;                  // and their threads
    u16 arriving_bytes = 0, mbarrier_bytes = 0;  // a bit for each byte
    u16 readers = 0;
    arch::Swizzle swizzle = arch::Swizzle::none;
  };
  struct Free {
    void operator()(u8* bytes) const { std::free(bytes); }
  };
  struct Block {
    std::unique_ptr<u8, Free> bytes;
    std::vector<Chunk> chunks;
  };
  // A static __shared__ variable. It gets its address, beyond the dynamic memory, when the block first uses it.
  struct Variable {
    const Range* host;
    SharedAddress address;
  };
  struct ThreadState {
    u64 fenced_at = 0;
    std::vector<Range> busy_registers;
  };

  static u16 byte_mask(SharedLocation location, u32 bytes) { return u16(((1U << bytes) - 1) << location.address % 16); }
  Chunk& chunk(SharedLocation location) {
    return blocks_[location.block].chunks[(location.address - shared_base) / 16];
  }
  [[nodiscard]] Range shared_range() const;
  [[nodiscard]] const Variable* variable_at(SharedAddress address, u32 bytes) const;
  SharedAddress address_of(const Range& variable);
  void watch_for_spin(u64 address);
  Chunk& check_hazards(SharedLocation location, u32 bytes, Access access, const char* what);
  [[noreturn]] void report_stray(std::uintptr_t address, u64 bytes, Access access, const char* what);

  Cluster& cluster_;
  const Image& image_;
  PreviousKernel& previous_;
  u32 shared_bytes_;
  std::vector<Block> blocks_;
  std::vector<ThreadState> threads_;
  std::vector<Variable> variables_;
  u64 clock_ = 0, global_writes_ = 0;
  u64 last_address_ = 0, repeats_ = 0;
  const Thread* last_thread_ = nullptr;
};

}  // namespace estoc::detail::emulated
