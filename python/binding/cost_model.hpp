// What bench/fit.py needs: the cost model's coefficients by name, and its predictions under other values of them.
#pragma once

#include "view.hpp"

namespace estoc::python {

void bind_cost_model(nb::module_& module);

}  // namespace estoc::python
