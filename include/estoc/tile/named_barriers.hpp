// The ids of the named barriers in Hopper's kernel. 0 is the block's.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc::detail::named_barrier {

inline constexpr u32 clearing = 1;  // in ping-pong, one for each of the two consumers
inline constexpr u32 stagger = 3;
inline constexpr u32 promotion = 4;  // one for each of two consumers
inline constexpr u32 writer = 6;     // one for each consumer

}  // namespace estoc::detail::named_barrier
