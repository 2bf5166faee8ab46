// What this machine has: its GPUs, its CPU and the emulator's settings.
#pragma once

#include "view.hpp"

namespace estoc::python {

void bind_devices(nb::module_& module);

}  // namespace estoc::python
