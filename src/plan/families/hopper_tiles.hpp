// The tiles that the Hopper family proposes for a problem.
#pragma once

#include "plan/search.hpp"

namespace estoc::detail {

bool is_promoted(const GemmTraits& traits);

std::vector<TileCandidate> hopper_tiles(const ProblemSignature& signature, int multiprocessors);

// Whether one of those is to be used with its M and N exchanged.
bool transposes_hopper_tile(const GemmTraits& traits, TileShape tile);

}  // namespace estoc::detail
