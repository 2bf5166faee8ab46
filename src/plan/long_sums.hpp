// How a request's long K is split.
#pragma once

#include <estoc/op/long_sums.hpp>

#include "plan/request.hpp"

namespace estoc::detail {

// The most of K that one slice should sum, or 0 if the whole of K may be summed at once. `k` counts any padding.
i64 longest_slice(const Request& request, i64 k);

// Whether no config may leave this request's slices longer than that.
bool would_wrap(const Request& request);

}  // namespace estoc::detail
