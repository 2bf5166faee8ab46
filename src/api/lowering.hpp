// From a call to its Problem.
#pragma once

#include "api/validation.hpp"

namespace estoc::detail {

// The problem has as few batch dimensions as the strides allow, the longest last. Batches that share b, and follow each
// other in the other arrays, become more rows. A 1x1 convolution becomes a matrix product where its strides allow,
// unless the config asks for a convolution's kernel, or a GPU would run that faster.
Problem lowered(const GemmCall& call, const CallKind& kind, const CallShape& shape, bool for_gpu = true);

inline Problem lowered(const GemmCall& call, const CallKind& kind) {
  return lowered(call, kind, validated(call, kind));
}

}  // namespace estoc::detail
