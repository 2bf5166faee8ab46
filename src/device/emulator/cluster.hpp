// Runs the threads of one cluster, one at a time, in a seeded order. The instruction units build on this.
#pragma once

#include <queue>
#include <random>
#include <vector>

#include <estoc/arch/emulated/machine.hpp>
#include <estoc/core/error.hpp>

#include "device/emulator/fiber.hpp"

namespace estoc::detail::emulated {

struct Launch {
  Entry entry;
  LaunchShape shape;
  arch::Target target;
  u32 shared_limit;
  void* const* parameters;
  int order;  // see EmulatorOptions
};

inline const char* gpu_name(arch::Target target) {
  return arch::is_amd(target) ? "gfx942" : target == arch::Target::sm90 ? "sm_90" : "sm_80";
}

struct Thread;

// Something that threads wait for.
struct Waitable {
  Waitable() = default;
  Waitable(const Waitable&) = delete;
  Waitable& operator=(const Waitable&) = delete;
  virtual ~Waitable() = default;

  // For a deadlock report.
  [[nodiscard]] virtual std::string describe(u32 detail) const = 0;

  std::vector<Thread*> waiters;
};

struct Thread {
  u32 id, block, index;  // in the cluster; its block's rank; in its block
  Fiber* fiber;
  const Waitable* waiting_for = nullptr;
  u32 wait_detail = 0;
};

// Called between threads, outside any fiber.
struct Observer {
  virtual ~Observer() = default;
  virtual void thread_exited(const Thread& /*thread*/) {}
  virtual void block_exited(const Thread& /*last*/) {}
  // Called when no thread can run, to complete deferred asynchronous work. True if any was completed.
  virtual bool make_progress() { return false; }
};

// Parts of a message that own no memory, since a faulting thread's stack is never unwound.
struct BlockName {
  arch::Dim3 index;
};
struct ThreadName {
  BlockName block;
  u32 index;
};
std::ostream& operator<<(std::ostream& out, const BlockName& name);
std::ostream& operator<<(std::ostream& out, const ThreadName& name);

class Cluster final : public ThreadUnit {
 public:
  Cluster(const Launch& launch, arch::Dim3 first_block, u64 serial);

  void observe(Observer& observer) { observers_.push_back(&observer); }
  void run(const Machine& machine);

  ThreadInfo thread_info() override;
  void trap(const char* reason) override { fail("traps: ", reason); }
  void require_hopper(const char* instruction) override { require(launch_.target == arch::Target::sm90, instruction); }
  void require_nvidia(const char* instruction) { require(!is_amd(), instruction); }
  template <class Name> void require(bool exists, const Name& instruction) {
    if (!exists) fail("runs ", instruction, ", which ", gpu_name(launch_.target), " does not have");
  }

  [[nodiscard]] const Launch& launch() const { return launch_; }
  [[nodiscard]] bool is_amd() const { return arch::is_amd(launch_.target); }
  // Not arch::warp_size, which is fixed when the library is built.
  [[nodiscard]] u32 lanes() const { return arch::lanes_of(launch_.target); }
  [[nodiscard]] u32 lane_of(const Thread& thread) const { return thread.index & (lanes() - 1); }
  [[nodiscard]] u32 blocks() const { return launch_.shape.cluster; }
  [[nodiscard]] u32 block_threads() const { return block_threads_; }
  [[nodiscard]] u32 all_threads() const { return u32(threads_.size()); }
  [[nodiscard]] u32 live_threads(u32 block) const { return live_[block]; }
  [[nodiscard]] Thread& current() const { return *current_; }
  [[nodiscard]] BlockName block_name(u32 rank) const;
  [[nodiscard]] ThreadName name(u32 thread_id) const;

  // Returns when woken, which does not promise that the condition holds.
  void suspend(Waitable& on, u32 detail = 0);
  void wake_all(Waitable& on);
  // Lets the threads that come earlier in the thread order run first.
  void yield();
  // Picks one of `count` alternatives by the thread order: the first, the last, or a random one.
  std::size_t choose(std::size_t count);

  [[nodiscard]] std::string deadlock_report() const;

  // Ends the launch with a KernelError. The message is "thread T of block B " followed by the parts.
  template <class... Parts> [[noreturn]] void fail(const Parts&... parts) { blame(current_->id, parts...); }
  template <class... Parts> [[noreturn]] void blame(u32 thread_id, const Parts&... parts) {
    fault_ = text(name(thread_id), ' ', parts...);
    abandon();
  }

 private:
  void make_ready(const Thread& thread);
  void retire(const Thread& thread);
  [[noreturn]] void abandon();

  const Launch& launch_;
  arch::Dim3 first_block_;
  u32 block_threads_;
  std::vector<Thread> threads_;
  std::vector<u32> live_, warp_priorities_;
  std::priority_queue<u64, std::vector<u64>, std::greater<>> ready_;  // priority << 32 | thread id
  std::mt19937 random_;
  std::vector<Observer*> observers_;
  const Machine* machine_ = nullptr;
  Thread* current_ = nullptr;
  std::string fault_;
};

}  // namespace estoc::detail::emulated
