// Quantized weights, as the Python package makes and reads them.
#pragma once

#include "view.hpp"

namespace estoc::python {

void bind_quantization(nb::module_& module);

}  // namespace estoc::python
