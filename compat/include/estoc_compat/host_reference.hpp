// The naive GEMM on the host, and comparison with it.
#pragma once

#include <estoc_compat/tags.hpp>
#include <estoc_compat/tensor_ref.hpp>

#include <estoc/host/compare.hpp>
#include <estoc/host/reference.hpp>

namespace cutlass::reference::host {

template <class X, class XLayout, class Y, class YLayout>
bool TensorEquals(const TensorView<X, XLayout>& x, const TensorView<Y, YLayout>& y) {
  return bool(estoc::compare(detail::AnyLayoutMatrix(x), detail::AnyLayoutMatrix(y)));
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
