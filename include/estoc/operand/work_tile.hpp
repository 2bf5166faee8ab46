// The unit of work that passes from a tile scheduler to the operand loaders.
#pragma once

namespace estoc::detail {

// One tile of the result over one range of K, in elements.
struct WorkTile {
  int batch, output;  // which matrix of the operands, and of the output; each slice of a split K has its own outputs
  int row, column;
  int rows, columns;         // where the result ends, or the group
  int k, steps;              // where loading starts, and how many stages it takes
  int k_first, k_end;        // what lies outside these must count as zero
  int stride_phase = 0;      // of a strided dgrad
  bool is_mirrored = false;  // in a symmetric product, it also stands for its transpose
};

}  // namespace estoc::detail
