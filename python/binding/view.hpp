// An array of any framework, as the library sees it.
#pragma once

#include <nanobind/nanobind.h>

#include <estoc/core/tensor.hpp>

namespace estoc::python {

namespace nb = nanobind;

struct View {
  Tensor tensor;
  bool writable;
  nb::object owner;  // keeps the memory alive
};

nb::tuple to_tuple(const Dims& dims);

void bind_view(nb::module_& module);

}  // namespace estoc::python
