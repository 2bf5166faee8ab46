#include "routing.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/routing.hpp"

namespace estoc::python {

void bind_routing(nb::module_& module) {
  using namespace nb::literals;
  module.def(
      "sort_slots",
      [](const View& experts, const View& offsets, const View& sorted, std::uintptr_t stream) {
        detail::sort_slots(experts.tensor, offsets.tensor, sorted.tensor, {}, as_pointer(stream));
      },
      nb::call_guard<nb::gil_scoped_release>());
  module.def(
      "weighted_sum",
      [](const View& rows, const View& positions, const View* weights, const View& to, std::uintptr_t stream) {
        const std::optional<Tensor> factors = weights != nullptr ? std::optional(weights->tensor) : std::nullopt;
        detail::weighted_sum(rows.tensor, positions.tensor, factors, to.tensor, {}, as_pointer(stream));
      },
      "rows"_a, "positions"_a, "weights"_a.none(), "to"_a, "stream"_a, nb::call_guard<nb::gil_scoped_release>());
  module.def("routing_sources", [](DType index, DType type, DType weight, i64 columns) {
    std::vector<std::pair<std::string, std::string>> named;
    for (const auto& [name, code] : detail::routing_sources(index, type, weight, columns))
      named.emplace_back(name, code);
    return named;
  });
}

}  // namespace estoc::python
