// Host only: whether two host matrices hold the same values.
#pragma once

#include <cmath>
#include <iomanip>
#include <string>

#include <estoc/core/error.hpp>
#include <estoc/host/print.hpp>

namespace estoc {

// An element passes if |actual - expected| <= absolute + relative * |expected|.
struct Tolerance {
  double absolute = 0, relative = 0;
};

// True if the shapes and all elements match.
struct Comparison {
  i64 mismatches = 0;
  Coordinate first{};   // of the mismatches, in the order of for_each_coordinate
  std::string message;  // empty if they match

  explicit operator bool() const { return message.empty(); }
  friend std::ostream& operator<<(std::ostream& out, const Comparison& comparison) {
    return out << (comparison ? "all elements match" : comparison.message);
  }
};

namespace detail {

inline bool is_close(Complex<double> actual, Complex<double> expected, Tolerance tolerance) {
  if (actual == expected) return true;
  const auto magnitude = [](Complex<double> z) { return std::hypot(z.real(), z.imag()); };
  const double error = magnitude(actual - expected);
  return std::isfinite(error) && error <= tolerance.absolute + tolerance.relative * magnitude(expected);
}

template <class View> std::string shape_text(const View& view) {
  return text(view.batches, " x ", view.rows, " x ", view.columns);
}

}  // namespace detail

// By value, so types and layouts may differ, -0 matches 0, and NaN matches nothing. Exact unless given a tolerance.
template <class Actual, class Expected>
[[nodiscard]] Comparison compare(const Actual& actual, const Expected& expected, Tolerance tolerance = {}) {
  using namespace detail;
  Comparison result;
  if (actual.batches != expected.batches || actual.rows != expected.rows || actual.columns != expected.columns) {
    result.message = text("the shape is ", shape_text(actual), " but should be ", shape_text(expected));
    return result;
  }
  for_each_coordinate(actual, [&](Coordinate at) {
    if (!is_close(widened(actual, at), widened(expected, at), tolerance) && result.mismatches++ == 0) result.first = at;
  });
  if (result.mismatches == 0) return result;
  const Coordinate at = result.first;
  result.message = text(result.mismatches, " of ", shape_text(actual), " elements differ; the first, at batch ",
                        at.batch, ", row ", at.row, ", column ", at.column, ", is ", std::setprecision(17),
                        widened(actual, at), " but should be ", widened(expected, at));
  return result;
}

}  // namespace estoc
