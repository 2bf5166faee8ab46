// The fast path for PyTorch's tensors. It makes no View or Call, since small calls such as decoding's are host-bound.
#pragma once

#include "view.hpp"

namespace estoc::python {

void bind_torch_calls(nb::module_& module);

}  // namespace estoc::python
