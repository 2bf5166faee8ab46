// A card is the cost model's coefficients as fitted on one GPU. docs/cost-model.md says how to add one.
#pragma once

#include "plan/cost_coefficients.hpp"

namespace estoc::detail {

extern const CostCoefficients h100_card;

}  // namespace estoc::detail
