#include "cpu/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "support/environment.hpp"

namespace estoc::detail::cpu {
namespace {

constexpr int most_threads = 1024;

// Waking a thread costs about as much as a small product, so it stays awake for a moment first.
template <class Ready> void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal, Ready ready) {
  using Clock = std::chrono::steady_clock;
  if (ready()) return;
  lock.unlock();
  const auto end = Clock::now() + std::chrono::microseconds(200);
  while (!ready() && Clock::now() < end) std::this_thread::yield();
  lock.lock();
  signal.wait(lock, ready);
}

// Its threads sleep between jobs and are never joined, so a pool is never destroyed.
class Pool {
 public:
  // False if another caller has the pool.
  bool try_run(int workers, const std::function<void(int)>& job) {
    const std::unique_lock turn(caller_, std::try_to_lock);
    if (!turn) return false;
    std::unique_lock lock(mutex_);
    while (threads_ < workers - 1 && add_thread()) ++threads_;
    job_ = &job;
    unclaimed_ = workers - 1;
    lock.unlock();
    started_.notify_all();
    job(0);
    lock.lock();
    unclaimed_ = 0;  // a job is over when any worker returns from it, so there is no need to wait for late ones
    wait(lock, finished_, [&] { return running_ == 0; });
    return true;
  }

 private:
  // Under a cap on threads or memory, those that there are do the work.
  bool add_thread() try {
    std::thread(&Pool::serve, this).detach();
    return true;
  } catch (const std::system_error&) {
    return false;
  }

  void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      wait(lock, started_, [&] { return unclaimed_ > 0; });
      const int worker = unclaimed_--;
      ++running_;
      lock.unlock();
      (*job_)(worker);
      lock.lock();
      if (--running_ == 0) finished_.notify_one();
    }
  }

  std::mutex caller_, mutex_;
  std::condition_variable started_, finished_;
  const std::function<void(int)>* job_ = nullptr;
  int threads_ = 0;
  std::atomic<int> unclaimed_ = 0, running_ = 0;  // changed only under `mutex_`
};

Pool& pool() {
  // A forked child has none of the threads, and perhaps a held lock, so it starts afresh.
  static Pool* current = [] {
    pthread_atfork(nullptr, nullptr, [] { current = new Pool; });
    return new Pool;
  }();
  return *current;
}

}  // namespace

int thread_count() {
  int count = 0;
  if (!parse_integer(environment("OMP_NUM_THREADS"), count) || count < 1) {
    cpu_set_t allowed;
    count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                : int(std::thread::hardware_concurrency());
  }
  return environment_integer("ESTOC_NUM_THREADS", std::clamp(count, 1, most_threads), 1, most_threads);
}

void parallel_for(i64 tasks, int workers, const std::function<void(int, i64)>& work) {
  std::atomic<i64> next = 0;
  const auto job = [&](int worker) {
    for (i64 task = next++; task < tasks; task = next++) work(worker, task);
  };
  if (workers == 1 || !pool().try_run(workers, job)) job(0);
}

}  // namespace estoc::detail::cpu
