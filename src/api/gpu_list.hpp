// Runs a list of unrelated GEMMs on a GPU or an emulator.
#pragma once

#include <span>

#include "api/gpu_launch.hpp"

namespace estoc::detail {

// Queues unrelated GEMMs, none of them empty or grouped, whose arrays are in the memory of an active GPU. A config
// that one of them cannot take is refused before any starts.
void run_list_on_gpu(Gpu& gpu, std::span<const Problem> problems, const Config& config, const Allocator& allocate,
                     void* stream);

}  // namespace estoc::detail
