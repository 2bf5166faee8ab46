// Host only: how the test utilities reach a matrix's elements. They take any type that has, as Matrix does, the members
// `data`, `rows`, `columns` and `batches`, and operator[](Coordinate).
#pragma once

#include <type_traits>

#include <estoc/core/number.hpp>
#include <estoc/core/view.hpp>

namespace estoc {

// Batch by batch and row by row, whatever the layout.
template <class View, class Visit> void for_each_coordinate(const View& view, Visit visit) {
  for (int batch = 0; batch < view.batches; ++batch)
    for (int row = 0; row < view.rows; ++row)
      for (int column = 0; column < view.columns; ++column) visit(Coordinate{batch, row, column});
}

namespace detail {

template <class View> using ElementOf = std::remove_cv_t<std::remove_pointer_t<decltype(View::data)>>;

template <class T> inline constexpr bool is_complex_number = false;
template <class T> inline constexpr bool is_complex_number<Complex<T>> = true;

template <class T> inline constexpr bool is_integer_number = std::is_integral_v<T> || bits_of<T> < 8;

// Holds every T exactly.
template <class T>
using Widest = Conditional<is_complex_number<T>, Complex<double>, Conditional<is_integer_number<T>, i64, double>>;

template <class View> Widest<ElementOf<View>> widened(const View& view, Coordinate at) {
  return Widest<ElementOf<View>>(ElementOf<View>(view[at]));
}

}  // namespace detail
}  // namespace estoc
