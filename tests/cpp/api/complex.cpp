// Complex products from plain C++.
#include <cmath>
#include <complex>

#include <estoc/estoc.hpp>

#include "../helpers/support.hpp"

namespace estoc::test {
namespace {

TEST(ComplexProduct, TakesAConjugateAndAComplexFactor) {
  constexpr i64 rows = 7, columns = 5, terms = 9;
  const auto a = random_integers<float>(2 * rows * terms, 1), b = random_integers<float>(2 * terms * columns, 2);
  const auto at = [](const std::vector<float>& parts, i64 i) { return std::complex(parts[2 * i], parts[2 * i + 1]); };
  std::vector<std::complex<float>> expected(rows * columns), d(rows * columns, std::nanf(""));
  for (i64 i = 0; i < rows * columns; ++i)
    for (i64 term = 0; term < terms; ++term)
      expected[i] += std::complex(2.0F, -1.0F) * std::conj(at(a, i / columns * terms + term)) *
                     at(b, term * columns + i % columns);
  Tensor conjugated(a.data(), DType::c64, {rows, terms}, {terms, 1});
  conjugated.conjugated = true;
  gemm({.a = conjugated,
        .b = {b.data(), DType::c64, {terms, columns}, {columns, 1}},
        .d = {d.data(), DType::c64, {rows, columns}, {columns, 1}},
        .alpha = 2,
        .alpha_imag = -1});
  EXPECT_EQ(d, expected);
}

}  // namespace
}  // namespace estoc::test
