// GPU memory and timed CUDA graphs, with which `estoc bench` and `estoc tune` need no framework.
#pragma once

#include "view.hpp"

namespace estoc::python {

void bind_driver_stream(nb::module_& module);

}  // namespace estoc::python
