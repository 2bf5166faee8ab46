#include "fusion.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace estoc::python {
namespace {

using namespace nb::literals;
using StepFields = std::tuple<int, int, int, int>;
using NamedView = std::pair<std::string, const View*>;

Fusion make_fusion(const View* bias, const View* offsets, int activation, double slope, nb::handle scale_a,
                   nb::handle scale_b, nb::handle scale_d, const std::vector<StepFields>& steps,
                   std::vector<double> numbers, const std::vector<NamedView>& arrays, bool d_is_new) {
  Fusion fusion;
  fusion.d_is_new = d_is_new;
  const auto keep = [&](const View& view) {
    fusion.owners.push_back(view.owner);
    return view.tensor;
  };
  const auto scale = [&](nb::handle given) {
    return nb::isinstance<View>(given) ? Scale(keep(nb::cast<const View&>(given))) : Scale(nb::cast<double>(given));
  };
  if (bias != nullptr) fusion.bias = keep(*bias);
  if (offsets != nullptr) fusion.offsets = keep(*offsets);
  fusion.activation = Activation(activation);
  fusion.slope = slope;
  fusion.scale_a = scale(scale_a);
  fusion.scale_b = scale(scale_b);
  fusion.scale_d = scale(scale_d);
  for (const auto& [operation, first, second, third] : steps)
    fusion.traced.steps.push_back({detail::Operation(operation), {first, second, third}});
  fusion.traced.numbers = std::move(numbers);
  for (const auto& [name, view] : arrays) fusion.traced.arrays.emplace_back(name, keep(*view));
  return fusion;
}

}  // namespace

void bind_fusion(nb::module_& module) {
  const nb::class_<Fusion> opaque(module, "Fusion");
  module.def("fusion", make_fusion, "bias"_a.none(), "offsets"_a.none(), "activation"_a, "slope"_a, "scale_a"_a,
             "scale_b"_a, "scale_d"_a, "steps"_a, "numbers"_a, "arrays"_a, "d_is_new"_a);
}

}  // namespace estoc::python
