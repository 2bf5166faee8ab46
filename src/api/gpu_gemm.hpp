#pragma once

#include "jit/gpu.hpp"

namespace estoc::detail {

// Queues a product whose arrays are in the memory of an active GPU. Every kernel is ready before the first starts.
void run_on_gpu(Gpu& gpu, const GemmProblem& problem, const Decision& decision,
                const std::function<void*(std::size_t)>& allocate_workspace, void* stream);

}  // namespace estoc::detail
