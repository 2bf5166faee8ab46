// Fills of host views, and of raw storage.
#pragma once

#include <estoc_compat/tensor_ref.hpp>

#include <estoc/host/fill.hpp>

namespace cutlass {

struct Distribution {
  enum Kind { Invalid, Uniform, Gaussian, Identity, Sequential, AllZeros, AllOnes };
};

namespace detail {

// Keeps `bits` bits after the point, or all if it is negative.
inline double quantized(double value, int bits) {
  return bits < 0 ? value : std::ldexp(std::nearbyint(std::ldexp(value, bits)), -bits);
}

inline auto uniform_draws(std::uint64_t seed, double max, double min, int bits) {
  return
      [=, random = estoc::detail::RandomNumbers(seed)]() mutable { return quantized(random.uniform(min, max), bits); };
}

inline auto gaussian_draws(std::uint64_t seed, double mean, double deviation, int bits) {
  return [=, random = estoc::detail::RandomNumbers(seed)]() mutable {
    return quantized(random.gaussian(mean, deviation), bits);
  };
}

template <class Element, class Draw> void fill_block(Element* data, std::size_t count, Draw draw) {
  for (std::size_t i = 0; i < count; ++i) estoc::element(data, i) = estoc::detail::drawn<Element>(draw);
}

}  // namespace detail

namespace reference::host {

template <class Element, class Layout>
void TensorFill(TensorView<Element, Layout> view, std::type_identity_t<Element> value = Element(0)) {
  estoc::fill(detail::AnyLayoutMatrix(view), value);
}

template <class Element, class Layout> void TensorFillIdentity(TensorView<Element, Layout> view) {
  const detail::AnyLayoutMatrix matrix(view);
  estoc::for_each_coordinate(matrix, [&](estoc::Coordinate at) { matrix[at] = Element(at.row == at.column ? 1 : 0); });
}

template <class Element, class Layout>
void TensorFillRandomUniform(TensorView<Element, Layout> view, std::uint64_t seed, double max = 1, double min = 0,
                             int bits = -1) {
  estoc::detail::fill_by_drawing(detail::AnyLayoutMatrix(view), detail::uniform_draws(seed, max, min, bits));
}

template <class Element, class Layout>
void TensorFillRandomGaussian(TensorView<Element, Layout> view, std::uint64_t seed, double mean = 0, double stddev = 1,
                              int bits = -1) {
  estoc::detail::fill_by_drawing(detail::AnyLayoutMatrix(view), detail::gaussian_draws(seed, mean, stddev, bits));
}

template <class Element> void BlockFill(Element* data, std::size_t count, std::type_identity_t<Element> value) {
  for (std::size_t i = 0; i < count; ++i) estoc::element(data, i) = value;
}

template <class Element>
void BlockFillRandomUniform(Element* data, std::size_t count, std::uint64_t seed, double max = 1, double min = 0,
                            int bits = -1) {
  detail::fill_block(data, count, detail::uniform_draws(seed, max, min, bits));
}

template <class Element>
void BlockFillRandomGaussian(Element* data, std::size_t count, std::uint64_t seed, double mean = 0, double stddev = 1,
                             int bits = -1) {
  detail::fill_block(data, count, detail::gaussian_draws(seed, mean, stddev, bits));
}

template <class Element>
void BlockFillSequential(Element* data, std::int64_t count, std::type_identity_t<Element> step = Element(1),
                         std::type_identity_t<Element> start = Element(0)) {
  for (std::int64_t i = 0; i < count; ++i, start = Element(start + step)) estoc::element(data, i) = start;
}

// The part that both views have.
template <class To, class ToLayout, class From, class FromLayout>
void TensorCopy(TensorView<To, ToLayout> to, TensorView<From, FromLayout> from) {
  const detail::AnyLayoutMatrix source(from);
  estoc::for_each_coordinate(source, [&](estoc::Coordinate at) {
    if (const auto coord = source.coord_of(at); to.contains(coord))
      to.at(coord) = estoc::convert<To>(std::remove_const_t<From>(source[at]));
  });
}

}  // namespace reference::host
}  // namespace cutlass
