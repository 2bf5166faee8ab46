#pragma once

#include "api/call_kind.hpp"

namespace estoc::detail {

inline bool is_fp8_type(DType type) { return type == DType::e4m3 || type == DType::e5m2; }

// The element types of all arrays, and `math`.
void check_types(const GemmCall& call, const CallKind& kind);

}  // namespace estoc::detail
