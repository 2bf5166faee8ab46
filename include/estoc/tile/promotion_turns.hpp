// Makes two consumers take turns to promote, so that one's wgmmas always run meanwhile.
#pragma once

#include <estoc/tile/consumer_turns.hpp>
#include <estoc/tile/named_barriers.hpp>

namespace estoc::detail {

template <bool enforced> using PromotionTurns = ConsumerTurns<enforced ? 2 : 1, named_barrier::promotion>;

}  // namespace estoc::detail
