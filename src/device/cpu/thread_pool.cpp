#include "device/cpu/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "support/environment.hpp"
#include "support/interrupt.hpp"

namespace estoc::detail::cpu {
namespace {

constexpr int max_threads = 1024;

// Ends a pool thread's task when the caller has been interrupted.
struct Cancelled {};

// Waking a thread costs about as much as a small product, so it stays awake for a moment before it sleeps.
template <class Ready> void spin(std::unique_lock<std::mutex>& lock, Ready ready) {
  using Clock = std::chrono::steady_clock;
  if (ready()) return;
  lock.unlock();
  const auto end = Clock::now() + std::chrono::microseconds(200);
  while (!ready() && Clock::now() < end) std::this_thread::yield();
  lock.lock();
}

// Its threads sleep between jobs and are never joined, so a pool is never destroyed.
class Pool {
 public:
  // False if another call has the pool. The caller runs job(0), and again now and then while it waits for the others.
  // `job` must not throw.
  bool try_run(int workers, const std::function<void(int)>& job) {
    if (taken_.exchange(true)) return false;
    std::unique_lock lock(mutex_);
    while (threads_ < workers - 1 && add_thread()) ++threads_;
    job_ = &job;
    std::fegetenv(&mode_);
    unclaimed_ = workers - 1;
    lock.unlock();
    started_.notify_all();
    job(0);
    lock.lock();
    unclaimed_ = 0;  // a job is over when any worker returns from it, so there is no need to wait for late ones
    const auto is_over = [&] { return running_ == 0; };
    spin(lock, is_over);
    while (!finished_.wait_for(lock, std::chrono::milliseconds(50), is_over)) {
      lock.unlock();
      job(0);
      lock.lock();
    }
    taken_ = false;
    return true;
  }

 private:
  // Under a cap on threads or memory, the threads that exist do the work.
  bool add_thread() try {
    std::thread(&Pool::serve, this).detach();
    return true;
  } catch (const std::exception&) {
    return false;
  }

  void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      const auto has_work = [&] { return unclaimed_ > 0; };
      spin(lock, has_work);
      started_.wait(lock, has_work);
      const int worker = unclaimed_--;
      ++running_;
      lock.unlock();
      std::fesetenv(&mode_);
      (*job_)(worker);
      lock.lock();
      if (--running_ == 0) finished_.notify_one();
    }
  }

  std::atomic<bool> taken_ = false;  // no mutex, since a signal handler may call again on the same thread
  std::mutex mutex_;
  std::condition_variable started_, finished_;
  const std::function<void(int)>* job_ = nullptr;
  std::fenv_t mode_{};  // the caller's rounding and flush-to-zero modes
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
  return environment_integer("ESTOC_NUM_THREADS", std::clamp(count, 1, max_threads), 1, max_threads);
}

void Worker::check_interrupt() const {
  if (cancelled.load(std::memory_order_relaxed)) throw Cancelled{};
  if (index == 0) detail::check_interrupt();
}

void parallel_for(i64 tasks, int workers, const std::function<void(const Worker&, i64)>& work) {
  std::atomic<i64> next = 0;
  std::atomic<bool> cancelled = false;
  std::exception_ptr interruption;
  const auto job = [&](int index) {
    const Worker worker{index, cancelled};
    try {
      for (i64 task = 0; worker.check_interrupt(), (task = next++) < tasks;) work(worker, task);
    } catch (...) {
      if (!cancelled.exchange(true)) interruption = std::current_exception();
    }
  };
  if (workers == 1 || !pool().try_run(workers, job)) job(0);
  if (interruption) std::rethrow_exception(interruption);
}

}  // namespace estoc::detail::cpu
