#include "ahead_of_time.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "api/aot_kernels.hpp"
#include "api/devices.hpp"
#include "api/lowering.hpp"
#include "api/tuning_file.hpp"
#include "call.hpp"
#include "support/environment.hpp"

namespace estoc::python {
namespace {

using namespace detail;

struct TuningSummary {
  std::size_t configs = 0, unknown = 0, gpus = 0;
};

ConfiguredProblem problem_of(const Call& call) {
  CallKind kind = call.kind();
  kind.d_is_new = true;  // such a call needs all the kernels of one with `out`, and more
  return {lowered(call.arguments(), kind), call.config};
}

void bind_tuning(nb::module_& module) {
  module.def("tuning_path", [] { return tuning_path().string(); });
  module.def("use_tuning", use_tuning);
  module.def("check_tuning_file", check_tuning_file_is_writable, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<TuningSummary>(module, "TuningSummary")
      .def_ro("configs", &TuningSummary::configs)
      .def_ro("unknown", &TuningSummary::unknown)
      .def_ro("gpus", &TuningSummary::gpus);
  module.def("tuning_summary", [] {
    const TuningTable table = read_tuning_file();
    TuningSummary summary{.gpus = table.sections().size()};
    for (const auto& [name, section] : table.sections()) {
      summary.configs += section.entries.size();
      summary.unknown += std::ranges::count_if(section.entries, [](const auto& entry) { return !entry.second.config; });
    }
    return summary;
  });
  module.def(
      "store_tuned_config",
      [](std::string_view device, const ConfiguredProblem& call, const std::optional<Config>& config,
         std::string_view note) {
        const nb::gil_scoped_release unlocked;
        store_tuned_config(device_for_host_arrays(device).gpu(), call.problem, config, note);
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

void bind_aot_kernels(nb::module_& module) {
  module.def("hardware_with", [](std::string_view name, int capability, int multiprocessors, int shared_bytes,
                                 double bytes_per_us) {
    std::vector<Hardware> possible;
    for (const GpuModel* model :
         name.empty() ? nvidia_models(capability, multiprocessors) : std::vector{&nvidia_model(capability, name)})
      possible.push_back({model, allowed_capability(capability), multiprocessors, shared_bytes, bytes_per_us});
    return possible;
  });
  nb::class_<AotKernels>(module, "AotKernels")
      .def(nb::init<std::vector<Hardware>>())
      .def("add", [](AotKernels& kernels, const ConfiguredProblem& call) { kernels.add(call.problem, call.config); })
      .def("sources", [](const AotKernels& kernels) {
        std::vector<std::tuple<std::string, std::string>> named;
        for (const auto& [name, code] : kernels.sources()) named.emplace_back(name, code);
        return named;
      });
}

}  // namespace

void bind_ahead_of_time(nb::module_& module) {
  const nb::class_<ConfiguredProblem> opaque(module, "ConfiguredProblem");
  module.def("problem", problem_of);
  bind_tuning(module);
  bind_aot_kernels(module);
}

}  // namespace estoc::python
