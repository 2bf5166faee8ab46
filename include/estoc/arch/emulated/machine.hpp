// The boundary between a kernel built by the host compiler and the emulator in the library.
// Calls are virtual so that a kernel compiled at run time links against nothing.
#pragma once

#include <utility>

#include <estoc/arch/types.hpp>

// Code on the emulator's side of the boundary, whose own accesses must not count as the kernel's.
#define ESTOC_UNCHECKED __attribute__((noinline, no_sanitize("address", "kernel-address", "alignment")))

namespace estoc::detail::emulated {

using arch::SharedAddress;

// threadIdx, blockIdx, blockDim, gridDim and %cluster_ctarank.
struct ThreadInfo {
  arch::Dim3 thread, block, block_size, grid_size;
  u32 cluster_rank;
};

enum class Access { read, write };
enum class Shuffle { index, butterfly, up, down };
enum class StoreWait { read, written };

struct Box {
  const arch::TensorMap* map;
  const int* coordinates;
  int rank;
  const int* offsets = nullptr;  // of an im2col load
};

struct WgmmaOperands {
  DType a_type, b_type;
  arch::Major a_major, b_major;
  int columns;
  u64 a_descriptor, b_descriptor;
  bool accumulate, a_in_registers = false, is_sparse = false;  // then the metadata is in a register
  bool operator==(const WgmmaOperands&) const = default;
};

struct ThreadUnit {
  virtual ~ThreadUnit() = default;
  virtual ThreadInfo thread_info() = 0;
  virtual void trap(const char* reason) = 0;
  virtual void require_hopper(const char* instruction) = 0;
};

struct MemoryUnit {
  virtual ~MemoryUnit() = default;
  virtual void check_pointer(const void* pointer, u64 bytes, Access access) = 0;
  virtual void report_misaligned(const void* pointer, u64 alignment) = 0;
  virtual void check_word(const void* pointer, u32 bytes, Access access) = 0;  // as above, and aligned to its size
  virtual void* shared_memory() = 0;
  virtual SharedAddress shared_address(const void* pointer) = 0;
  virtual SharedAddress in_block(SharedAddress address, u32 rank) = 0;
  virtual void access_shared(SharedAddress address, void* value, u32 bytes, Access access, bool remote) = 0;
  virtual void fence_async_shared() = 0;
  virtual void wait_for_previous_kernel() = 0;
};

struct BarrierUnit {
  virtual ~BarrierUnit() = default;
  virtual void named_barrier(u32 id, u32 threads, bool wait) = 0;  // 0 threads: the whole block
  virtual void cluster_arrive() = 0;
  virtual void cluster_wait() = 0;
};

struct MbarrierUnit {
  virtual ~MbarrierUnit() = default;
  virtual void init(SharedAddress barrier, u32 arrivals) = 0;
  virtual void arrive(SharedAddress barrier, u32 expected_bytes, bool remote) = 0;
  virtual void wait(SharedAddress barrier, u32 parity) = 0;
};

struct WarpUnit {
  virtual ~WarpUnit() = default;
  virtual void sync(const char* instruction) = 0;
  virtual u32 shuffle(Shuffle mode, u32 value, u32 operand) = 0;
  virtual bool any_lane(bool condition) = 0;
  virtual void move_matrices(Access access, SharedAddress row, u32* registers, int count, bool transpose) = 0;
  virtual void mma(arch::MmaSpec spec, void* d, const void* a, const void* b) = 0;
};

struct CpAsyncUnit {
  virtual ~CpAsyncUnit() = default;
  virtual void copy(SharedAddress to, const void* from, u32 bytes, u32 valid_bytes) = 0;
  virtual void arrive(SharedAddress barrier) = 0;
  virtual void commit() = 0;
  virtual void wait(int pending) = 0;
};

struct TmaUnit {
  virtual ~TmaUnit() = default;
  virtual void load(SharedAddress to, Box box, SharedAddress barrier, bool multicast, u32 blocks) = 0;
  virtual void store(Box box, SharedAddress from, bool adds) = 0;
  virtual void commit() = 0;
  virtual void wait(int pending, StoreWait until) = 0;
  virtual void store_remote(SharedAddress to, const float* values, SharedAddress barrier) = 0;
};

struct WgmmaUnit {
  virtual ~WgmmaUnit() = default;
  virtual void fence() = 0;
  virtual void multiply(WgmmaOperands operands, void* accumulators, const void* a_registers) = 0;
  virtual void commit() = 0;
  virtual void wait(int pending) = 0;
};

struct SpinUnit {
  virtual ~SpinUnit() = default;
  virtual void pause() = 0;
};

template <class Unit> struct Slot {
  Unit* unit;
};
struct Machine : Slot<ThreadUnit>,
                 Slot<MemoryUnit>,
                 Slot<BarrierUnit>,
                 Slot<MbarrierUnit>,
                 Slot<WarpUnit>,
                 Slot<CpAsyncUnit>,
                 Slot<TmaUnit>,
                 Slot<WgmmaUnit>,
                 Slot<SpinUnit> {};

// Runs one GPU thread. `parameters` points to the kernel's arguments, as in cuLaunchKernel.
using Entry = void (*)(const Machine* machine, void* const* parameters);

// Set only while a kernel's own code runs: not in host code, and not inside the emulator.
inline thread_local const Machine* running = nullptr;

// Calls into the emulator, with the checks on pointers switched off meanwhile.
template <class Unit, class Result, class... Parameters, class... Arguments>
ESTOC_UNCHECKED Result execute(Result (Unit::*instruction)(Parameters...), Arguments... arguments) {
  const Machine* machine = running;
  running = nullptr;
  Unit* unit = machine->Slot<Unit>::unit;
  if constexpr (is_same<Result, void>) {
    (unit->*instruction)(arguments...);
    running = machine;
  } else {
    const Result result = (unit->*instruction)(arguments...);
    running = machine;
    return result;
  }
}

template <class... Parameters, std::size_t... index>
ESTOC_UNCHECKED void enter_with(void (*kernel)(Parameters...), const Machine* machine,
                                [[maybe_unused]] void* const* parameters, std::index_sequence<index...> /*positions*/) {
  running = machine;
  kernel(*static_cast<Parameters*>(parameters[index])...);
  running = nullptr;
}

// The body of an Entry.
template <class... Parameters>
void enter(void (*kernel)(Parameters...), const Machine* machine, void* const* parameters) {
  enter_with(kernel, machine, parameters, std::index_sequence_for<Parameters...>{});
}

}  // namespace estoc::detail::emulated
