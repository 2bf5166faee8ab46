#pragma once

#include "plan/request.hpp"

namespace estoc::detail {

// The time in microseconds of the product under a complete config.
double predict_us(const Request& request, const KernelSpec& spec);

}  // namespace estoc::detail
