#pragma once

#include <estoc/core/view.hpp>

namespace estoc::detail {

// alpha or beta, in the type that the epilogue computes in.
union Factor {
  float f32;
  double f64;
  i64 whole;

  template <class Scalar> [[nodiscard]] ESTOC_HOST_DEVICE Scalar as() const {
    if constexpr (is_same<Scalar, float>)
      return f32;
    else if constexpr (is_same<Scalar, double>)
      return f64;
    else
      return whole;
  }
};

// What the library passes to each of its own epilogues. Identity and Scaled read only as much as they hold.
struct LinearArguments {
  Factor alpha, beta;
  StridedView c;
};

}  // namespace estoc::detail
