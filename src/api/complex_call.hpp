// A complex product is lowered as the real one that operand/complex_matrix.hpp shows.
#pragma once

#include "api/call_shape.hpp"

namespace estoc::detail {

// The types and the options of a call with a complex a or b.
void check_complex(const GemmCall& call, const CallKind& kind, const CallShape& shape);

Problem lowered_complex(const GemmCall& call, const CallKind& kind, const CallShape& shape, bool for_gpu);

}  // namespace estoc::detail
