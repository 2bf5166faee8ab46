// Arguments of the kernels that only move data.
#pragma once

#include <estoc/core/view.hpp>

namespace estoc::detail {

inline constexpr int bandwidth_threads = 256;

// Threads are laid over a batch of matrices in rectangles of 2^width_log2 pieces of a line.
struct LineGrid {
  u32 blocks;
  int lines, pieces;  // in a matrix, and in a line
  int width_log2;
  Divisor blocks_across, blocks_down;
};

// Copies matrices into dense lines of whole 16-byte pieces. A line is a row of `from`.
struct RepackArguments {
  LineGrid grid;
  StridedView from;
  int line_length;
  void* to;
  int low_third;  // for floats that are split: 0 for A and 1 for B
};

struct ClearArguments {
  LineGrid grid;  // of one line
  u32* words;
};

// Sums the slices of a split K in order, and applies the epilogue. With no slices it serves an empty K.
struct FinishArguments {
  LineGrid grid;  // a piece is one element
  StridedView partial, d;
  i64 slice_stride;
  int slices;
  int second_offset;  // in a gated product, the columns from a sum to its second; else 0
  bool lines_are_columns;
};

}  // namespace estoc::detail
