// The steps before and after a layer of experts.
#pragma once

#include "view.hpp"

namespace estoc::python {

void bind_routing(nb::module_& module);

}  // namespace estoc::python
