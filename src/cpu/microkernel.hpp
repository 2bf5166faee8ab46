// The innermost loop, for the widest vectors that the processor has.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc::detail::cpu {

inline constexpr int longest_micro_side = 32, largest_micro_tile = 12 * longest_micro_side;

template <class Sum> struct Microkernel {
  const char* instruction_set;
  int rows, columns;
  int depth;  // of packed panels such that B's stays in L1

  // to = (from, or 0 if it is null) + a * b. Panels are stored one step of K after another, and sums row by row.
  void (*multiply)(i64 depth, const Sum* a, const Sum* b, const Sum* from, Sum* to);
};

// ESTOC_CPU_ISA (avx512, avx2 or portable) sets an upper limit. `Sum` is float, double or u32.
template <class Sum> Microkernel<Sum> best_microkernel();

}  // namespace estoc::detail::cpu
