// An epilogue is a functor `Result operator()(Sum sum, Coordinate at) const`. Sum is float, or double or int for such
// inputs, and the result is converted to the output's type. It only sees coordinates inside the result. Where a tile
// reaches past the edge it may also be called with a meaningless sum, and that value is dropped, so it must have no
// side effects.
#pragma once

#include <estoc/epilogue/linear_arguments.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc {

struct Identity {
  ESTOC_DEVICE float operator()(float sum, Coordinate /*at*/) const { return sum; }
  ESTOC_DEVICE double operator()(double sum, Coordinate /*at*/) const { return sum; }
  ESTOC_DEVICE int operator()(int sum, Coordinate /*at*/) const { return sum; }
};

namespace detail {

template <class Scalar> struct Scaled {
  Factor alpha;
  template <class Sum> ESTOC_DEVICE Scalar operator()(Sum sum, Coordinate /*at*/) const {
    return alpha.as<Scalar>() * Scalar(sum);
  }
};

// alpha * sum + beta * c. Hopper's writer reads c itself, with far less arithmetic than an address for each element
// takes. With `paired`, two neighbours in a row of c are always one aligned load.
template <class Scalar, class C, bool paired = false> struct Linear : LinearArguments {
  template <class Sum> ESTOC_DEVICE Scalar combine(Sum sum, C source) const {
    return alpha.as<Scalar>() * Scalar(sum) + beta.as<Scalar>() * promote<Scalar>(source);
  }
  template <class Sum> ESTOC_DEVICE Scalar operator()(Sum sum, Coordinate at) const {
    return combine(sum, *c.address<const C>(at));
  }
};

template <class Epilogue> inline constexpr bool has_source = false;
template <class Scalar, class C, bool paired> inline constexpr bool has_source<Linear<Scalar, C, paired>> = true;

// Gives an epilogue the caller's coordinates when the kernel computes the transposed product.
template <class Epilogue> struct Transposed {
  const Epilogue& epilogue;
  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, Coordinate at) const {
    return epilogue(sum, Coordinate{at.batch, at.column, at.row});
  }
};

}  // namespace detail
}  // namespace estoc
