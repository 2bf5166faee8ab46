// Batch invariance: of the kernels that could serve a request, only those that add in one order.
#pragma once

#include "plan/request.hpp"

namespace estoc::detail {

// Completes the caller's config with all that decides the order of a sum, from facts that M and the batch leave alone.
// `hopper` says whether wgmma is to be used, whose sums have the same bits in any tile.
Request with_fixed_order(Request request, bool hopper);

}  // namespace estoc::detail
