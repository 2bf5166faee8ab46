// The CPU's thread pool, behind parallel_for.
#pragma once

#include <atomic>
#include <functional>

#include <estoc/core/base.hpp>

namespace estoc::detail::cpu {

// ESTOC_NUM_THREADS, else OMP_NUM_THREADS, else the processors that this process may use.
int thread_count();

// One of the threads of a parallel_for. Number 0 is the caller's own.
struct Worker {
  int index;
  const std::atomic<bool>& cancelled;

  // Throws if the call is to end. A long task calls it every few milliseconds.
  void check_interrupt() const;
};

// Calls work(worker, task) once for each task, in the caller's floating-point mode, with an index below `workers`.
// `work` throws only through check_interrupt; parallel_for then throws too, once no worker is running.
void parallel_for(i64 tasks, int workers, const std::function<void(const Worker&, i64)>& work);

}  // namespace estoc::detail::cpu
