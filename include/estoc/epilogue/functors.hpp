// Epilogue functors. An epilogue is `Result operator()(Sum sum, Coordinate at) const`, where Sum is the accumulator
// type: float, or double or int for such inputs, or i64 where split-K slices of integers were added. The result is
// converted to the output's type. It only sees coordinates inside the result. Where a tile reaches past the edge it may
// also be called with a sum of 0, and that value is dropped, so it must be a pure function.
#pragma once

#include <estoc/epilogue/fused_arguments.hpp>
#include <estoc/tile/arithmetic.hpp>

namespace estoc {

struct Identity {
  ESTOC_DEVICE float operator()(float sum, Coordinate /*at*/) const { return sum; }
  ESTOC_DEVICE double operator()(double sum, Coordinate /*at*/) const { return sum; }
  ESTOC_DEVICE int operator()(int sum, Coordinate /*at*/) const { return sum; }
  ESTOC_DEVICE i64 operator()(i64 sum, Coordinate /*at*/) const { return sum; }
};

// What an epilogue with several outputs returns: Results{x, y, z}.
template <class T, int count> struct Results {
  T values[count];
};
template <class T, class... Rest> Results(T, Rest...) -> Results<T, 1 + int(sizeof...(Rest))>;

namespace detail {

// An input array of a fused epilogue, such as C or a bias.
template <int index_, DType type, Varies varies_, bool is_index = false> struct Source {
  using Element = TypeOf<type>;
  static constexpr int index = index_;
  static constexpr Varies varies = varies_;

  // `at` is a Coordinate or an ImageCoordinate.
  ESTOC_DEVICE static const Element* address(const StridedView& view, auto at) {
    if (varies == Varies::never || varies == Varies::by_column) at.row = 0;
    if (varies == Varies::never || varies == Varies::by_row) at.column = 0;
    return view.address<const Element>(at);
  }

  // With `in_order`, the load stays where it is written, and so can be started early.
  template <bool in_order = false> ESTOC_DEVICE static Element read(const StridedView& view, auto at) {
    if constexpr (is_index)
      return index_at(address(view, at));
    else if constexpr (in_order)
      return arch::load_if(true, address(view, at));
    else
      return *address(view, at);
  }
};

// The library's epilogue. `Steps` is generated from an EpilogueProgram, and has its number_count, and
// apply(sum, second sum, numbers, the sources' values...), which gives a scalar or Results.
template <class Steps, class... Sources> struct Fused : FusedArguments<sizeof...(Sources), Steps::number_count> {
  template <class Sum, class... Values> ESTOC_DEVICE auto combine(Sum sum, Sum second, Values... values) const {
    return Steps::apply(sum, second, this->numbers, values...);
  }
  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, Sum second, [[maybe_unused]] auto at) const {
    return combine(sum, second, Sources::read(this->sources[Sources::index], at)...);
  }
};

// Whether it takes two accumulators, and the kernel's own coordinates. The host has transposed its arrays.
template <class Epilogue> inline constexpr bool is_oriented = false;
template <class Steps, class... Sources> inline constexpr bool is_oriented<Fused<Steps, Sources...>> = true;

template <class Epilogue, class Sum, class At = Coordinate>
ESTOC_DEVICE auto apply_epilogue(const Epilogue& epilogue, Sum sum, [[maybe_unused]] Sum second, At at) {
  if constexpr (is_oriented<Epilogue>)
    return epilogue(sum, second, at);
  else
    return epilogue(sum, Coordinate(at));
}

// Exchanges an epilogue's rows and columns, for a transposed product or for the other triangle of a symmetric one.
template <class Epilogue> struct Transposed {
  const Epilogue& epilogue;
  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, Coordinate at) const {
    return apply_epilogue(epilogue, sum, sum, Coordinate{at.batch, at.column, at.row});
  }
};

// The library's own epilogues are safe on any value, so accumulators past the result's edge need not be zeroed.
template <class Epilogue> inline constexpr bool accepts_any_accumulator = is_same<Epilogue, Identity>;
template <class Steps, class... Sources> inline constexpr bool accepts_any_accumulator<Fused<Steps, Sources...>> = true;
template <class Epilogue>
inline constexpr bool accepts_any_accumulator<Transposed<Epilogue>> = accepts_any_accumulator<Epilogue>;

template <bool swapped, class Epilogue> ESTOC_DEVICE decltype(auto) oriented(const Epilogue& epilogue) {
  if constexpr (swapped && !is_oriented<Epilogue>)
    return Transposed<Epilogue>{epilogue};
  else
    return epilogue;
}

}  // namespace detail
}  // namespace estoc
