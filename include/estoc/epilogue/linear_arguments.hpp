#pragma once

#include <estoc/core/view.hpp>

namespace estoc::detail {

// What the library passes to each of its own epilogues. Identity and Scaled read only as much as they hold.
struct LinearArguments {
  float alpha, beta;
  StridedView c;
};

}  // namespace estoc::detail
