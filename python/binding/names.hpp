// The library's enumerations and its Config, which Python knows by name and never by number or position.
#pragma once

#include "view.hpp"

namespace estoc::python {

void bind_names(nb::module_& module);

}  // namespace estoc::python
