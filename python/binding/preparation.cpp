#include "preparation.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "api/devices.hpp"
#include "api/foreseen_kernels.hpp"
#include "api/tuning_file.hpp"
#include "jit/nvrtc.hpp"
#include "support/environment.hpp"

namespace estoc::python {
namespace {

using namespace detail;

void bind_tuning(nb::module_& module) {
  module.def("tuning_path", [] { return tuning_path().string(); });
  module.def("use_tuning", use_tuning);
  module.def("check_tuning_file", check_tuning_file_is_writable, nb::call_guard<nb::gil_scoped_release>());
  module.def("count_winners", [] {
    const TuningTable table = read_tuning_file();
    std::size_t all = 0, unknown = 0;
    for (const auto& [name, card] : table.cards()) {
      all += card.winners.size();
      unknown += std::ranges::count_if(card.winners, [](const auto& entry) { return !entry.second.config; });
    }
    return std::tuple(all, unknown, table.cards().size());
  });
  module.def(
      "store_winner",
      [](std::string_view device, const Problem& problem, const std::optional<ConfigFields>& fields,
         std::string_view note) {
        const nb::gil_scoped_release unlocked;
        store_winner(device_for_host_arrays(device).gpu(), problem.lowered,
                     fields ? std::optional(std::bit_cast<Config>(*fields)) : std::nullopt, note);
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

void bind_foresight(nb::module_& module) {
  nb::class_<Hardware>(module, "Hardware").def_ro("shared_bytes", &Hardware::shared_bytes);
  module.def("hardware_with", [](std::string_view name, int capability, int multiprocessors, int shared_bytes,
                                 double bytes_per_us) {
    std::vector<Hardware> possible;
    for (const GpuModel* model :
         name.empty() ? nvidia_models(capability, multiprocessors) : std::vector{&nvidia_model(capability, name)})
      possible.push_back({model, allowed_capability(capability), multiprocessors, shared_bytes, bytes_per_us});
    return possible;
  });
  module.def("hardware_of", [](std::string_view device) { return device_for_host_arrays(device).gpu().hardware(); });
  nb::class_<ForeseenKernels>(module, "ForeseenKernels")
      .def(nb::init<std::vector<Hardware>>())
      .def("add",
           [](ForeseenKernels& kernels, const Problem& problem) { kernels.add(problem.lowered, problem.config); })
      .def("sources", [](const ForeseenKernels& kernels) {
        std::vector<std::tuple<std::string, std::string>> named;
        for (const auto& [name, code] : kernels.sources()) named.emplace_back(name, code);
        return named;
      });
  module.def("has_cubin", [](const std::string& name, const std::string& code, int capability) {
    return has_cached_cubin({name, code}, capability);
  });
}

}  // namespace

void bind_preparation(nb::module_& module) {
  const nb::class_<Problem> opaque(module, "Problem");
  bind_tuning(module);
  bind_foresight(module);
}

}  // namespace estoc::python
