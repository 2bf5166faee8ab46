// The results of a traced epilogue: their shapes and types, and their sinks.
#pragma once

#include "api/epilogue_sources.hpp"
#include "api/program_builder.hpp"

namespace estoc::detail {

// Those of a traced epilogue, or d as one if `out_rows` scatters it. Otherwise there are none.
std::vector<TracedResult> results_of(const GemmCall& call, const CallKind& kind);

// With as many rows as the product.
Dims shape_of(const TracedResult& result, const GemmCall& call, const CallShape& shape);

// Their shapes and types.
void check_results(std::span<const TracedResult> results, const GemmCall& call, const CallShape& shape);

// The axis of a result that has the product's rows, if it keeps them.
std::optional<int> row_axis(const TracedResult& result, const GemmCall& call, const CallShape& shape);

// The rows of the arrays that `out_rows` indexes.
i64 scattered_rows(std::span<const TracedResult> results, const GemmCall& call, const CallShape& shape);

// Sets the problem's sinks and its d. `values` has the program's step for each one that the results name.
void add_sinks(std::span<const TracedResult> results, std::span<const int> values, const GemmCall& call,
               const CallShape& shape, bool for_gpu, ProgramBuilder& builder, Problem& problem);

}  // namespace estoc::detail
