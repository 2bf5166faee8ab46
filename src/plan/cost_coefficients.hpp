#pragma once

namespace estoc::detail {

// The fitted numbers of the cost model, for one GPU. cost_coefficients.def declares each with one of these units:
//   us, cycles, bytes   an amount that is added
//   fraction            a share of some amount that is added
//   factor              what some amount is multiplied by
//   rate                what some amount is divided by, per microsecond or cycle as its name says
//   exponent
struct CostCoefficients {
#define ESTOC_COEFFICIENT(name, unit, meaning) double name;
#include "plan/cost_coefficients.def"
#undef ESTOC_COEFFICIENT
};

}  // namespace estoc::detail
