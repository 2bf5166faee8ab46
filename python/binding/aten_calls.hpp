// The library's side of estoc/torch/native/bridge.hpp.
#pragma once

#include "view.hpp"

namespace estoc::python {

void bind_aten_calls(nb::module_& module);

}  // namespace estoc::python
