// The way of a call: arrays, a checked problem, a device, a plan, kernels, launches.
#pragma once

#include <span>

#include "host/devices.hpp"

namespace estoc::detail {

// A call that nothing can be wrong with any more, but its config.
struct CheckedCall {
  Placement placement;
  GemmProblem problem;  // simplified, and as the device will see it
};

// The shape that d must have. It does not look at d.
Dims result_shape_of(const GemmCall& call);
// In the call's layout. For the gradients it is d's own, checked; d's data and strides are not looked at.
Dims result_shape_of(const Conv2dCall& call);

// With `device_name` in place of the call's own.
CheckedCall check_call(const GemmCall& call, std::string_view device_name, const CallKind& kind);
// Apart from `check_call`, which also serves arrays that are only imagined.
void check_overlap(const GemmCall& call, const CallKind& kind);

void run_call(const GemmCall& call, void* stream, const CallKind& kind);
Explanation explain_call(const GemmCall& call, const CallKind& kind);
// The kernels that a call would launch on a GPU or the emulator. With `load`, also makes them ready there.
std::vector<KernelSource> sources_of_call(const GemmCall& call, bool load, const CallKind& kind);

// The same for the front ends. `d_name` is what the caller's language calls the result.
void run_call(const GemmCall& call, void* stream, const char* d_name);
void run_call(const Conv2dCall& call, void* stream, const char* d_name);
void run_calls(std::span<const GemmCall> calls, void* stream, const char* d_name);
Explanation explain_call(const GemmCall& call, const char* d_name);
Explanation explain_call(const Conv2dCall& call, const char* d_name);
std::vector<KernelSource> sources_of_call(const GemmCall& call, bool load, const char* d_name);
std::vector<KernelSource> sources_of_call(const Conv2dCall& call, bool load, const char* d_name);
// As a GPU would see it, were the arrays its own.
GemmProblem problem_of(const GemmCall& call, const char* d_name);
GemmProblem problem_of(const Conv2dCall& call, const char* d_name);

}  // namespace estoc::detail
