// Host only: a naive GEMM, to check kernels against.
#pragma once

#include <algorithm>
#include <climits>

#include <estoc/arch/target.hpp>
#include <estoc/core/error.hpp>
#include <estoc/host/elements.hpp>

namespace estoc {
namespace detail {

// Adds to `sum` in order of K, rounding to its type at each step. An operand with one matrix is broadcast over the
// batch.
template <arch::Combine combine, class Sum, class A, class B>
Sum inner_product(const A& a, const B& b, Coordinate at, Sum sum) {
  for (int k = 0; k < a.columns; ++k) {
    const auto x = Sum(widened(a, {a.batches == 1 ? 0 : at.batch, at.row, k}));
    const auto y = Sum(widened(b, {b.batches == 1 ? 0 : at.batch, k, at.column}));
    if constexpr (combine == arch::Combine::xor_count)
      sum += x ^ y;
    else if constexpr (combine == arch::Combine::and_count)
      sum += x & y;
    else
      sum += x * y;
  }
  return sum;
}

template <arch::Combine combine, class Sum> auto finished_sum(Sum sum) {
  if constexpr (!is_same<Sum, i64>)
    return sum;
  else
    return int(combine == arch::Combine::saturate ? std::clamp<i64>(sum, INT_MIN, INT_MAX) : sum);
}

}  // namespace detail

// d[at] = convert(epilogue(sum, at)). The sum is a double, a Complex<double>, or for integers an int, which wraps or,
// under Combine::saturate, is clamped once at the end.
template <arch::Combine combine = arch::Combine::multiply_add, class A, class B, class D, class Epilogue>
void reference_gemm(const A& a, const B& b, const D& d, Epilogue epilogue) {
  using namespace detail;
  if (a.rows != d.rows || b.columns != d.columns || a.columns != b.rows)
    raise<ArgumentError>("a is ", a.rows, " x ", a.columns, ", b is ", b.rows, " x ", b.columns, " and d is ", d.rows,
                         " x ", d.columns, "; they must be M x K, K x N and M x N");
  if ((a.batches != 1 && a.batches != d.batches) || (b.batches != 1 && b.batches != d.batches))
    raise<ArgumentError>("a has ", a.batches, " batches and b ", b.batches, "; each must have 1, or d's ", d.batches);
  using Sum = decltype(Widest<ElementOf<A>>() * Widest<ElementOf<B>>());
  for_each_coordinate(d, [&](Coordinate at) {
    d[at] = convert<ElementOf<D>>(epilogue(finished_sum<combine>(inner_product<combine>(a, b, at, Sum(0))), at));
  });
}

template <arch::Combine combine = arch::Combine::multiply_add, class A, class B, class D>
void reference_gemm(const A& a, const B& b, const D& d) {
  reference_gemm<combine>(a, b, d, [](auto sum, Coordinate /*at*/) { return sum; });
}

}  // namespace estoc
