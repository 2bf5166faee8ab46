#pragma once

namespace estoc::detail {

// One tile over one stretch of K, in elements: what a schedule yields, and what operands seek.
struct Work {
  int problem, output;  // matrices of the operands, and of the output
  int row, column;
  int rows, columns;     // where the result ends, or the group
  int k, steps;          // where loading starts, and how many stages it takes
  int k_first, k_end;    // what lies outside these must count as zero
  int stride_phase = 0;  // of a strided dgrad
};

}  // namespace estoc::detail
