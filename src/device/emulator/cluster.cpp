#include "device/emulator/cluster.hpp"

#include <algorithm>
#include <deque>

#include "support/interrupt.hpp"

namespace estoc::detail::emulated {
namespace {

// Stacks are kept between launches: mapping them costs more than a small kernel.
Fiber& pooled_fiber(u32 id) {
  thread_local std::deque<Fiber> pool;
  while (pool.size() <= id) pool.emplace_back();
  return pool[id];
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const BlockName& name) {
  if (name.index.y == 0 && name.index.z == 0) return out << "block " << name.index.x;
  return out << "block (" << name.index.x << ", " << name.index.y << ", " << name.index.z << ')';
}

std::ostream& operator<<(std::ostream& out, const ThreadName& name) {
  return out << "thread " << name.index << " of " << name.block;
}

Cluster::Cluster(const Launch& launch, arch::Dim3 first_block, u64 serial)
    : launch_(launch),
      first_block_(first_block),
      block_threads_(launch.shape.block.x * launch.shape.block.y * launch.shape.block.z),
      live_(blocks(), block_threads_),
      random_(u32(serial * 7919 + launch.order)) {
  for (u32 id = 0; id < blocks() * block_threads_; ++id)
    threads_.push_back({id, id / block_threads_, id % block_threads_, &pooled_fiber(id)});
  // Under a random order some warps stay ahead throughout, which finds more races than a uniform shuffle does.
  warp_priorities_.resize(ceil_div<u32>(all_threads(), lanes()));
  for (u32& priority : warp_priorities_) priority = random_() % 4096;
}

BlockName Cluster::block_name(u32 rank) const { return {{first_block_.x + rank, first_block_.y, first_block_.z}}; }

ThreadName Cluster::name(u32 thread_id) const {
  return {block_name(threads_[thread_id].block), threads_[thread_id].index};
}

ThreadInfo Cluster::thread_info() {
  const arch::Dim3 size = launch_.shape.block;
  const u32 index = current_->index;
  return {.thread = {index % size.x, index / size.x % size.y, index / size.x / size.y},
          .block = block_name(current_->block).index,
          .block_size = size,
          .grid_size = launch_.shape.grid,
          .cluster_rank = current_->block};
}

void Cluster::make_ready(const Thread& thread) {
  const u64 priority = launch_.order == 0   ? 0
                       : launch_.order == 1 ? all_threads() - thread.id
                                            : warp_priorities_[thread.id / lanes()] + random_() % 2048;
  ready_.push(priority << 32 | thread.id);
}

std::size_t Cluster::choose(std::size_t count) {
  return launch_.order == 0 ? 0 : launch_.order == 1 ? count - 1 : random_() % count;
}

void Cluster::suspend(Waitable& on, u32 detail) {
  current_->waiting_for = &on;
  current_->wait_detail = detail;
  on.waiters.push_back(current_);
  current_->fiber->suspend();
}

void Cluster::wake_all(Waitable& on) {
  for (Thread* thread : on.waiters) {
    thread->waiting_for = nullptr;
    make_ready(*thread);
  }
  on.waiters.clear();
}

void Cluster::yield() {
  make_ready(*current_);
  current_->fiber->suspend();
}

void Cluster::abandon() {
  if (current_ != nullptr) current_->fiber->suspend();  // never resumed: `run` sees the fault
  throw KernelError(fault_);
}

void Cluster::retire(const Thread& thread) {
  --live_[thread.block];
  for (Observer* observer : observers_) observer->thread_exited(thread);
  if (live_[thread.block] == 0)
    for (Observer* observer : observers_) observer->block_exited(thread);
}

void Cluster::run(const Machine& machine) {
  machine_ = &machine;
  const auto body = [](void* self) {
    const Cluster& cluster = *static_cast<Cluster*>(self);
    cluster.launch_.entry(cluster.machine_, cluster.launch_.parameters);
  };
  for (const Thread& thread : threads_) {
    thread.fiber->reset(body, this);
    make_ready(thread);
  }
  for (u32 running = all_threads(); running > 0;) {
    check_interrupt();
    if (ready_.empty()) {
      if (!std::ranges::any_of(observers_, &Observer::make_progress)) throw KernelError(deadlock_report());
      continue;
    }
    Thread& thread = threads_[u32(ready_.top())];
    ready_.pop();
    current_ = &thread;
    const bool finished = thread.fiber->resume();
    current_ = nullptr;
    if (!fault_.empty()) abandon();
    if (finished) {
      --running;
      retire(thread);
    }
  }
}

std::string Cluster::deadlock_report() const {
  const auto state = [](const Thread& thread) {
    return thread.waiting_for != nullptr ? "waiting for " + thread.waiting_for->describe(thread.wait_detail) : "exited";
  };
  std::string report = "deadlock: no thread can go on";
  for (u32 first = 0, last = 0; first < all_threads(); first = ++last) {
    const Thread& thread = threads_[first];
    while (last + 1 < all_threads() && threads_[last + 1].block == thread.block &&
           state(threads_[last + 1]) == state(thread))
      ++last;
    report += first == last
                  ? text("\n  ", name(first))
                  : text("\n  threads ", thread.index, '-', threads_[last].index, " of ", block_name(thread.block));
    report += ": " + state(thread);
  }
  return report;
}

}  // namespace estoc::detail::emulated
