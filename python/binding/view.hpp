// An array of any framework, as the library sees it.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include <estoc/core/tensor.hpp>

namespace estoc::python {

namespace nb = nanobind;

struct View {
  Tensor tensor;
  bool writable;
  nb::object owner;  // keeps the memory alive
};

inline std::optional<Tensor> tensor_of(const View* view) {
  return view != nullptr ? std::optional(view->tensor) : std::nullopt;
}

Dims to_dims(nb::handle tuple, const char* name);
nb::tuple to_tuple(const Dims& dims);

void bind_view(nb::module_& module);

}  // namespace estoc::python
