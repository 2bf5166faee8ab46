// The way of a call: arrays, a checked problem, a device, a plan, kernels, launches.
#pragma once

#include "host/devices.hpp"

namespace estoc::detail {

// A call that nothing can be wrong with any more, but its config.
struct CheckedCall {
  Placement placement;
  GemmProblem problem;  // simplified, and as the device will see it
};

// `d_name` is what the caller's language calls the result.
CheckedCall check_call(const GemmCall& call, const char* d_name);

void run_call(const GemmCall& call, void* stream, const char* d_name);
Explanation explain_call(const GemmCall& call, const char* d_name);

// The kernels that a call would launch on a GPU or the emulator. With `load`, also makes them ready there.
std::vector<KernelSource> sources_of_call(const GemmCall& call, bool load, const char* d_name);

}  // namespace estoc::detail
