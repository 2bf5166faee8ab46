// Host only: fills of host matrices. A seed gives the same value at a coordinate in every layout. The two parts of a
// complex number are drawn separately.
#pragma once

#include <cmath>
#include <cstring>
#include <numbers>

#include <estoc/core/error.hpp>
#include <estoc/host/elements.hpp>

namespace estoc {
namespace detail {

// SplitMix64. The standard's distributions differ from one library to the next.
class RandomNumbers {
 public:
  explicit RandomNumbers(u64 seed) : state_(seed) {}

  double uniform(double low, double high) { return low + (high - low) * (double(next() >> 11) * 0x1p-53); }
  i64 integer(int least, int most) { return least + i64(next() % u64(i64(most) - least + 1)); }
  double gaussian(double mean, double deviation) {
    const double radius = std::sqrt(-2 * std::log(uniform(1, 0)));
    return mean + deviation * radius * std::cos(uniform(0, 2 * std::numbers::pi));
  }

 private:
  u64 next() {
    u64 bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  u64 state_;
};

template <class T, class Draw> T drawn(Draw& draw) {
  if constexpr (is_complex_number<T>)
    return T{drawn<decltype(T().real())>(draw), drawn<decltype(T().real())>(draw)};
  else if constexpr (is_integer_number<T>)
    return convert<T>(convert<int>(double(draw())));
  else
    return convert<T>(double(draw()));
}

template <class View, class Draw> void fill_by_drawing(const View& view, Draw draw) {
  for_each_coordinate(view, [&](Coordinate at) { view[at] = drawn<ElementOf<View>>(draw); });
}

}  // namespace detail

template <class View, class Value> void fill(const View& view, Value value) {
  for_each_coordinate(view, [&](Coordinate at) { view[at] = convert<detail::ElementOf<View>>(value); });
}

template <class View> void fill_uniform(const View& view, u64 seed, double low = -1, double high = 1) {
  detail::RandomNumbers random(seed);
  detail::fill_by_drawing(view, [&] { return random.uniform(low, high); });
}

template <class View> void fill_gaussian(const View& view, u64 seed, double mean = 0, double deviation = 1) {
  detail::RandomNumbers random(seed);
  detail::fill_by_drawing(view, [&] { return random.gaussian(mean, deviation); });
}

// Both ends included. Small integers make sums exact in any order, so that results can be compared exactly.
template <class View> void fill_integers(const View& view, u64 seed, int least = -4, int most = 4) {
  if (least > most) detail::raise<ArgumentError>("there is no integer from ", least, " to ", most, "; swap them");
  detail::RandomNumbers random(seed);
  detail::fill_by_drawing(view, [&] { return random.integer(least, most); });
}

// For outputs, so that an element that is never written shows: NaN, or bytes of 0x5a in an integer.
template <class View> void poison(const View& view) {
  using T = detail::ElementOf<View>;
  T value;
  if constexpr (bits_of<T> < 8)
    value = T(0x5a);
  else
    std::memset(static_cast<void*>(&value), detail::is_integer_number<T> ? 0x5a : 0xff, sizeof(T));
  fill(view, value);
}

}  // namespace estoc
