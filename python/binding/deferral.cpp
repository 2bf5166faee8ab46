#include "deferral.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <atomic>

#include "api/call.hpp"

namespace estoc::python {
namespace {

std::atomic<bool> is_deferring = false;
// Guarded by the GIL. The caller of `defer_kernels` keeps the function alive.
nb::handle on_missing;
std::vector<detail::MissingKernel> reported;

// The CUDA capability that NVRTC compiles it for, or 0 for an emulator's kernel.
int nvrtc_capability(const detail::MissingKernel& kernel) {
  return kernel.device.kind == detail::Device::Kind::cuda ? kernel.device.gpu().capability() : 0;
}

std::pair<std::string, std::string> source(const detail::MissingKernel& kernel) {
  const auto [name, code] = detail::source_of(kernel.key);
  return {name, code};
}

void load(const detail::MissingKernel& kernel) {
  detail::Gpu& gpu = kernel.device.gpu();
  gpu.activate(nullptr, [&] { gpu.kernel(kernel.key); });
}

}  // namespace

bool defers(const GemmCall& call, void* stream, const detail::CallKind& kind) {
  if (!is_deferring.load(std::memory_order_relaxed)) return false;
  const std::vector<detail::MissingKernel> missing = detail::missing_kernels(call, stream, kind);
  const nb::gil_scoped_acquire locked;
  for (const detail::MissingKernel& kernel : missing) {
    if (!is_deferring || std::ranges::find(reported, kernel) != reported.end()) continue;
    reported.push_back(kernel);
    on_missing(nb::cast(kernel, nb::rv_policy::copy));
  }
  return !missing.empty();
}

void bind_deferral(nb::module_& module) {
  nb::class_<detail::MissingKernel>(module, "MissingKernel")
      .def_prop_ro("nvrtc_capability", nvrtc_capability)
      .def("source", source)
      .def("load", load, nb::call_guard<nb::gil_scoped_release>());
  module.def(
      "defer_kernels",
      [](nb::handle function) {
        on_missing = function;
        reported.clear();
        is_deferring = !function.is_none();
      },
      nb::arg().none());
}

}  // namespace estoc::python
