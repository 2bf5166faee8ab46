// Calls on PyTorch's tensors that make no Python object on their way, since decoding is bound by the host.
#pragma once

#include "view.hpp"

namespace estoc::python {

void bind_torch_calls(nb::module_& module);

}  // namespace estoc::python
