// What `estoc tune` and `estoc compile` need: the tuning file, and kernels for problems that are only described.
#pragma once

#include <array>
#include <bit>

#include <estoc/op/gemm_problem.hpp>

#include "view.hpp"

namespace estoc::python {

using ConfigFields = std::array<int, sizeof(Config) / sizeof(int)>;  // a Config's, in their order

// A call that was checked, and whose memory is never touched.
struct Problem {
  detail::GemmProblem lowered;
  Config config;
};

void bind_preparation(nb::module_& module);

}  // namespace estoc::python
