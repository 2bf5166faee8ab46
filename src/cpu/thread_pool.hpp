#pragma once

#include <functional>

#include <estoc/core/base.hpp>

namespace estoc::detail::cpu {

// ESTOC_NUM_THREADS, else OMP_NUM_THREADS, else the processors that this process may use.
int thread_count();

// Calls work(worker, task) once for each task, with `worker` below `workers`. `work` must not throw.
void parallel_for(i64 tasks, int workers, const std::function<void(int, i64)>& work);

}  // namespace estoc::detail::cpu
