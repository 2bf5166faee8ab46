// A long K must be split for the sum to be right, whatever that does to its speed. Tensor cores truncate as they add,
// f32 stops counting at 2^24, and s32 wraps.
#pragma once

#include "plan/request.hpp"

namespace estoc::detail {

inline constexpr i64 longest_whole_k = 1 << 15;  // no sum up to this length needs slices

// The most of K that one slice should sum, or 0 if the whole of K may be summed at once. `k` counts any padding.
i64 longest_slice(const Request& request, i64 k);

// Whether no config may leave this request's slices longer than that.
bool would_wrap(const Request& request);

}  // namespace estoc::detail
