#include "jit/cancellable.hpp"

#include <pthread.h>

#include <chrono>
#include <future>
#include <memory>
#include <mutex>
#include <vector>

#include "support/interrupt.hpp"

namespace estoc::detail {
namespace {

struct Job {
  std::packaged_task<void(const std::atomic<bool>&)> work;
  std::atomic<bool> cancelled = false;
  pthread_t thread{};
};

std::mutex cancelled_mutex;
std::vector<std::unique_ptr<Job>> cancelled_jobs;

// Sets the stack size, since a compiler recurses deeply and the default can be 2 MiB.
bool start(Job& job) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, std::size_t{64} << 20);
  const auto body = [](void* argument) -> void* {
    Job& self = *static_cast<Job*>(argument);
    self.work(self.cancelled);
    return nullptr;
  };
  const bool started = pthread_create(&job.thread, &attributes, body, &job) == 0;
  pthread_attr_destroy(&attributes);
  return started;
}

void abandon(std::unique_ptr<Job> job) {
  // A forked child would inherit the work's locks, but not the thread that holds them.
  [[maybe_unused]] static const int registered = pthread_atfork(wait_for_cancelled_work, nullptr, nullptr);
  job->cancelled = true;
  const std::scoped_lock lock(cancelled_mutex);
  std::erase_if(cancelled_jobs, [](const auto& old) { return pthread_tryjoin_np(old->thread, nullptr) == 0; });
  cancelled_jobs.push_back(std::move(job));
}

}  // namespace

void run_cancellable(std::function<void(const std::atomic<bool>&)> work) {
  auto job = std::make_unique<Job>();
  job->work = decltype(Job::work)(std::move(work));
  std::future<void> outcome = job->work.get_future();
  if (interrupt_handler == nullptr || !start(*job)) {
    job->work(job->cancelled);
    return outcome.get();
  }
  try {
    while (outcome.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) check_interrupt();
  } catch (...) {
    abandon(std::move(job));
    throw;
  }
  pthread_join(job->thread, nullptr);
  outcome.get();
}

void wait_for_cancelled_work() {
  const std::scoped_lock lock(cancelled_mutex);
  for (const auto& job : cancelled_jobs) pthread_join(job->thread, nullptr);
  cancelled_jobs.clear();
}

}  // namespace estoc::detail
