// What `estoc tune` and `estoc compile` need: the tuning file, and the kernels of problems that are only described.
#pragma once

#include <estoc/launch/problem.hpp>

#include "view.hpp"

namespace estoc::python {

// A call that has been checked, and whose memory is never touched.
struct ConfiguredProblem {
  detail::Problem problem;
  Config config;
};

void bind_ahead_of_time(nb::module_& module);

}  // namespace estoc::python
