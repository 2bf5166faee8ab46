// Host only: numbers and host matrices as text.
#pragma once

#include <ostream>

#include <estoc/host/elements.hpp>

namespace estoc {

// As std::complex prints.
template <class T> std::ostream& operator<<(std::ostream& out, Complex<T> value) {
  return out << '(' << +value.real() << ',' << +value.imag() << ')';
}

// One row a line, and an empty line between batches. Integers of 8 bits are numbers, not characters.
template <class View> std::ostream& print(std::ostream& out, const View& view) {
  for_each_coordinate(view, [&](Coordinate at) {
    if (at.batch != 0 && at.row == 0 && at.column == 0) out << '\n';
    out << detail::widened(view, at) << (at.column + 1 == view.columns ? "\n" : ", ");
  });
  return out;
}

template <class T, Layout layout> std::ostream& operator<<(std::ostream& out, const Matrix<T, layout>& matrix) {
  return print(out, matrix);
}

}  // namespace estoc
