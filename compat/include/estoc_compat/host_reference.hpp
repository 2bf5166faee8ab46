// The naive GEMM on the host, and comparisons and norms of host views.
#pragma once

#include <estoc_compat/tags.hpp>
#include <estoc_compat/tensor_ref.hpp>
#include <functional>

#include <estoc/host/compare.hpp>
#include <estoc/host/reference.hpp>

namespace cutlass {

// Near zero, `floor` takes the place of the sum of the magnitudes.
inline bool relatively_equal(double x, double y, double epsilon, double floor) {
  const double difference = std::abs(x - y);
  const bool is_near_zero = x == 0 || y == 0 || std::abs(x) + std::abs(y) < floor;
  return x == y || difference < epsilon * (is_near_zero ? floor : std::abs(x) + std::abs(y));
}

namespace detail {

// Of term(x, y) over the elements of two views of one extent.
template <class X, class Y, class Term> double sum_over(const X& x, const Y& y, Term term) {
  if (!(x.extent() == y.extent())) estoc::detail::raise<estoc::ArgumentError>("the two tensors must have one extent");
  const AnyLayoutMatrix left(x);
  const AnyLayoutMatrix right(y);
  double sum = 0;
  estoc::for_each_coordinate(left, [&](estoc::Coordinate at) {
    sum += term(double(estoc::detail::widened(left, at)), double(estoc::detail::widened(right, at)));
  });
  return sum;
}

}  // namespace detail
}  // namespace cutlass

namespace cutlass::reference::host {

template <class X, class XLayout, class Y, class YLayout>
bool TensorEquals(const TensorView<X, XLayout>& x, const TensorView<Y, YLayout>& y) {
  return x.extent() == y.extent() && estoc::compare(detail::AnyLayoutMatrix(x), detail::AnyLayoutMatrix(y));
}

template <class View> bool TensorRelativelyEquals(const View& x, const View& y, double epsilon, double floor) {
  const auto differ = [&](double a, double b) { return relatively_equal(a, b, epsilon, floor) ? 0 : 1; };
  return x.extent() == y.extent() && detail::sum_over(x, y, differ) == 0;
}

template <class View> double TensorSum(const View& x) {
  return detail::sum_over(x, x, [](double a, double /*same*/) { return a; });
}
template <class View> double TensorNorm(const View& x) { return std::sqrt(detail::sum_over(x, x, std::multiplies())); }
template <class View> double TensorNormDiff(const View& x, const View& y) {
  return std::sqrt(detail::sum_over(x, y, [](double a, double b) { return (a - b) * (a - b); }));
}
template <class View> double TensorRelativeErrorMetric(const View& computed, const View& reference) {
  return TensorNormDiff(computed, reference) / TensorNorm(reference);
}

// Accumulates in Compute, in order of K, and scales in Scalar. A term with a factor of 0 does not count.
template <class ElementA, class LayoutA, class ElementB, class LayoutB, class ElementC, class LayoutC, class Scalar,
          class Compute, class Operator = arch::OpMultiplyAdd>
struct Gemm {
  void operator()(gemm::GemmCoord problem, Scalar alpha, TensorRef<const ElementA, LayoutA> a,
                  TensorRef<const ElementB, LayoutB> b, Scalar beta, TensorRef<const ElementC, LayoutC> c,
                  TensorRef<ElementC, LayoutC> d, Compute initial = Compute(0)) const {
    using namespace estoc::detail;
    const detail::AnyLayoutMatrix left(a, problem.mk());
    const detail::AnyLayoutMatrix right(b, problem.kn());
    const detail::AnyLayoutMatrix result(d, problem.mn());
    estoc::for_each_coordinate(result, [&](estoc::Coordinate at) {
      const auto sum = inner_product<Operator::combine>(left, right, at, Unbounded<Compute>(initial));
      auto value =
          Unbounded<Scalar>(alpha) * (alpha != Scalar(0) ? Scalar(finished_sum<Operator::combine>(sum)) : Scalar(0));
      if (beta != Scalar(0)) value += Unbounded<Scalar>(beta) * Scalar(c.at({at.row, at.column}));
      result[at] = estoc::convert<ElementC>(finished_sum<Operator::combine>(value));
    });
  }

  void operator()(gemm::GemmCoord problem, Scalar alpha, TensorRef<const ElementA, LayoutA> a,
                  TensorRef<const ElementB, LayoutB> b, Scalar beta, TensorRef<ElementC, LayoutC> c,
                  Compute initial = Compute(0)) const {
    (*this)(problem, alpha, a, b, beta, c, c, initial);
  }

 private:
  // Integers wrap or saturate only at the end.
  template <class T> using Unbounded = std::conditional_t<std::is_integral_v<T>, estoc::i64, T>;
};

}  // namespace cutlass::reference::host
