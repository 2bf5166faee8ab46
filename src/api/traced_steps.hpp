// A traced function as part of a call's program.
#pragma once

#include <functional>

#include "api/epilogue_sources.hpp"
#include "api/program_builder.hpp"

namespace estoc::detail {

// Checks the function and appends the steps that its result needs, whose value it returns. `append_argument` is called
// at most once, for the value that the function is applied to.
int append_traced(const TracedEpilogue& traced, const EpilogueSources& sources, ProgramBuilder& builder,
                  const std::function<int()>& append_argument);

// Only a traced function can take a program past its limits.
void check_limits(const EpilogueProgram& program);

}  // namespace estoc::detail
