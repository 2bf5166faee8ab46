// An epilogue is a functor `float operator()(float sum, Coordinate at) const`. It only sees coordinates inside the
// result. Where a tile reaches past the edge it is also called with a meaningless sum, and that value is dropped, so it
// must have no side effects.
#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/epilogue/linear_arguments.hpp>

namespace estoc {

struct Identity {
  ESTOC_DEVICE float operator()(float sum, Coordinate /*at*/) const { return sum; }
};

namespace detail {

struct Scaled {
  float alpha;
  ESTOC_DEVICE float operator()(float sum, Coordinate /*at*/) const { return alpha * sum; }
};

// alpha * sum + beta * c. A main loop's writer reads c itself, with far less arithmetic than an address for each
// element takes. With `paired`, two neighbours in a row of c are always one aligned load.
template <class C, bool paired_ = false> struct Linear : LinearArguments {
  using Source = C;
  static constexpr bool paired = paired_;

  ESTOC_DEVICE float combine(float sum, C source) const { return alpha * sum + beta * arch::widen(source); }
  ESTOC_DEVICE float operator()(float sum, Coordinate at) const { return combine(sum, *c.address<const C>(at)); }
};

template <class Epilogue> inline constexpr bool has_source = false;
template <class C, bool paired> inline constexpr bool has_source<Linear<C, paired>> = true;

// Gives an epilogue the caller's coordinates when the kernel computes the transposed product.
template <class Epilogue> struct Transposed {
  const Epilogue& epilogue;
  ESTOC_DEVICE float operator()(float sum, Coordinate at) const { return epilogue(sum, {at.batch, at.column, at.row}); }
};

}  // namespace detail
}  // namespace estoc
