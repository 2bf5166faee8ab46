// The entry points of a call: its arrays become a Problem on a device, which becomes a LaunchPlan and then launches.
#pragma once

#include <span>

#include "api/devices.hpp"
#include "api/shared_repacks.hpp"
#include "api/validation.hpp"

namespace estoc::detail {

// A call that has passed every check, except those of its config.
struct CheckedCall {
  CallShape shape;
  Placement placement;
  Problem problem;  // simplified, and as the device will see it
};

// The shape that d must have, in the call's layout. Only a gradient's is taken from d, and checked.
Dims result_shape_of(const GemmCall& call, const CallKind& kind);

// The same for each result of a traced epilogue.
std::vector<Dims> result_shapes_of(const GemmCall& call, const CallKind& kind);

// With `device_name` in place of the call's own.
CheckedCall check_call(const GemmCall& call, std::string_view device_name, const CallKind& kind);

void run_call(const GemmCall& call, void* stream, const CallKind& kind, SharedRepacks* shared = nullptr);
Explanation explain_call(const GemmCall& call, const CallKind& kind);
// The kernels that a call would launch on a GPU or the emulator. With `load`, also makes them ready there.
std::vector<KernelSource> sources_of_call(const GemmCall& call, bool load, const CallKind& kind);

struct MissingKernel {
  Device device;
  KernelKey key;
  bool operator==(const MissingKernel&) const = default;
};
// The kernels that `run_call` would have to compile. None on a stream that is being captured, since such a call cannot
// be deferred.
std::vector<MissingKernel> missing_kernels(const GemmCall& call, void* stream, const CallKind& kind);

void run_calls(std::span<const GemmCall> calls, void* stream, const char* d_name);

}  // namespace estoc::detail
