// The innermost loop of a product.
#pragma once

#include "device/cpu/instruction_set.hpp"

namespace estoc::detail::cpu {

inline constexpr int longest_micro_side = 32, largest_micro_tile = 12 * longest_micro_side;

// `Sum` is float, double or u32.
template <class Sum> struct Microkernel {
  InstructionSet set;
  int rows = set == InstructionSet::avx512 ? 12 : 6;  // of two vectors each, in three quarters of the registers
  int columns = 2 * int(set) / int(sizeof(Sum));
  int depth = set == InstructionSet::avx512 ? 192 : 256;  // of packed panels such that B's stays in L1

  // to = (from, or 0 if it is null) + a * b. The product is summed apart, from zero. Panels are stored one step of K
  // after another, and sums row by row.
  void multiply(i64 steps, const Sum* a, const Sum* b, const Sum* from, Sum* to) const;

  // The same where each column has an a of its own: a row's elements for step k start at a[offsets[k] + row * pitch].
  void multiply_columns(i64 steps, const Sum* a, const i64* offsets, i64 pitch, const Sum* b, const Sum* from,
                        Sum* to) const;
};

}  // namespace estoc::detail::cpu
