// A sink as a kernel receives it. Plain C++, for the host too.
#pragma once

#include <estoc/operand/matrix_argument.hpp>

namespace estoc::detail {

// Its matrix is the result's, or holds a reduction's partial results.
struct SinkArgument : MatrixArgument {
  StridedView scales;  // if it quantizes
  Indices indices;     // if it scatters
};

}  // namespace estoc::detail
