// A traced function as part of a call's program.
#pragma once

#include <functional>

#include "api/epilogue_sources.hpp"
#include "api/program_builder.hpp"

namespace estoc::detail {

// A stored graph may hold any steps.
void check_traced(const TracedEpilogue& traced);

// Appends the steps that the function's results need, and returns the value of each. `append_argument` is called at
// most once for each part of the value that the function is applied to.
std::vector<int> append_traced(const TracedEpilogue& traced, const EpilogueSources& sources, ProgramBuilder& builder,
                               const std::function<int(Part)>& append_argument);

// Only a traced function can take a program past its limits.
void check_limits(const EpilogueProgram& program);

}  // namespace estoc::detail
