// A complex product runs as a real one of twice the N and twice the K. Plain C++, for the host too.
//
//                 | re  im |
//   ( re  im )    |-im  re |    ( re  im )
//       A             B              D
//
// Like every operand, B is seen as N x K here.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc::detail {

// How a real matrix stands for a complex one. Both have the two parts of each element side by side along K.
enum class ComplexForm {
  none,
  compact,   // like A above
  expanded,  // like B, with two rows for each complex one
};

// Which part of which complex element an element of the real matrix is.
template <class Index> struct ComplexPart {
  Index row, column;
  bool is_imaginary, is_negated;
};

template <class Index>
ESTOC_HOST_DEVICE constexpr ComplexPart<Index> complex_part(ComplexForm form, bool conjugated, Index row, Index k) {
  const bool expands = form == ComplexForm::expanded, is_imaginary = (k % 2 != 0) != (expands && row % 2 != 0);
  return {expands ? row / 2 : row, k / 2, is_imaginary, is_imaginary && (expands && k % 2 != 0) != conjugated};
}

}  // namespace estoc::detail
