// An epilogue is a functor `float operator()(float sum, Coordinate at) const`. It only sees coordinates inside the
// result. Where a tile reaches past the edge it is also called with a meaningless sum, and that value is dropped, so it
// must have no side effects. If it also has `void prefetch(Coordinate at) const`, that is called for every 32nd column
// of a tile before the tile's main loop.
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

// alpha * sum + beta * c, where c has elements of type C.
template <class C> struct Linear : LinearArguments {
  ESTOC_DEVICE void prefetch(Coordinate at) const { arch::prefetch_l2(c.address<const C>(at)); }
  ESTOC_DEVICE float operator()(float sum, Coordinate at) const { return combine(sum, *c.address<const C>(at)); }
  ESTOC_DEVICE float combine(float sum, C source) const { return alpha * sum + beta * arch::widen(source); }
};

// Neighbours along the kernel's columns.
struct Pair {
  float first, second;
};

// Linear, for a c in which every Pair is one aligned load.
template <class C> struct PairedLinear : Linear<C> {
  static constexpr bool takes_pairs = true;

  ESTOC_DEVICE Pair operator()(Pair sums, Coordinate at) const {
    struct alignas(2 * sizeof(C)) Both {
      C first, second;
    };
    const Both both = *reinterpret_cast<const Both*>(this->c.template address<const C>(at));
    return {this->combine(sums.first, both.first), this->combine(sums.second, both.second)};
  }
};

template <class Epilogue>
concept TakesPairs = Epilogue::takes_pairs;

template <class Epilogue>
concept Prefetches = requires(const Epilogue& epilogue) { epilogue.prefetch(Coordinate{}); };

// Gives an epilogue the caller's coordinates when the kernel computes the transposed product.
template <class Epilogue> struct Transposed {
  static constexpr bool takes_pairs = TakesPairs<Epilogue>;
  const Epilogue& epilogue;

  ESTOC_DEVICE void prefetch(Coordinate at) const {
    if constexpr (Prefetches<Epilogue>) epilogue.prefetch({at.batch, at.column, at.row});
  }
  template <class Sum> ESTOC_DEVICE Sum operator()(Sum sum, Coordinate at) const { return epilogue(sum, {at.batch, at.column, at.row}); }
};

}  // namespace detail
}  // namespace estoc
