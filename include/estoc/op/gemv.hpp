// Batched products of a matrix and a vector, as a header-only template.
#pragma once

#include <estoc/op/gemm.hpp>

namespace estoc {
namespace detail {

template <class Scalar, class C> struct AddedTo {
  Scalar alpha, beta;
  C c;

  template <class Sum> ESTOC_DEVICE Scalar operator()(Sum sum, Coordinate at) const {
    return beta == Scalar(0) ? alpha * Scalar(sum) : alpha * Scalar(sum) + beta * widened<Scalar>(c[at]);
  }
};

}  // namespace detail

// y = alpha * a * x + beta * y for each batch, where x and y are matrices of one column. With beta 0, y is not read.
// For a row times a matrix, pass the matrix transposed, which is the same memory in the other layout.
template <class A, Layout layout, class X, Layout x_layout, class Y, Layout y_layout>
void gemv(const Matrix<A, layout>& a, const Matrix<X, x_layout>& x, const Matrix<Y, y_layout>& y, SumOf<A> alpha = 1,
          SumOf<A> beta = 0, void* stream = nullptr) {
  using Scalar = detail::Conditional<is_integer(dtype_of<A>), i64, SumOf<A>>;
  gemm<Config{.tile = {0, 1}, .schedule = Schedule::gemv}>(
      a, x, y, detail::AddedTo<Scalar, Matrix<Y, y_layout>>{alpha, beta, y}, stream);
}

}  // namespace estoc
