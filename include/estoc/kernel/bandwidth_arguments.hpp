// Arguments of the kernels that only move data.
#pragma once

#include <estoc/core/view.hpp>
#include <estoc/scheduler/group_offsets.hpp>

namespace estoc::detail {

inline constexpr int bandwidth_threads = 256, transposed_run_bytes = 64;

// Threads are laid over the lines of a batch of matrices in rectangles, 2^width_log2 pieces wide.
struct LineGrid {
  u32 blocks, all_lines;
  int pieces, width_log2;
  Divisor lines, blocks_across;
};

// Copies matrices into dense lines of whole 16-byte pieces. A line is a row of `from`.
struct RepackArguments {
  LineGrid grid;
  StridedView from;
  int line_length;
  void* to;
  int low_third;  // for floats that are split: 0 for A and 1 for B
};

// Copies images so that each pixel holds the channels of all the taps along H, in whole pieces. A line holds the
// pixels of one row of windows, from `first_w` on, and may have a gap of zeros.
struct UnfoldArguments {
  LineGrid grid;
  StridedView from;  // its images and their rows are the batches
  void* to;
  int height, width, first_h, first_w, taps, stride, dilation;
  Divisor channels, pixel_pieces;
  int gap_start, gap_pieces;
};

struct ClearArguments {
  LineGrid grid;  // of one line
  u32* words;
};

// Sets the rows of a dense result that lie past the last group to zero.
struct ClearRestArguments {
  GroupOffsets groups;
  u8* data;
  int rows;
  i64 row_bytes;
};

// Sums the slices of a split K in order, and applies the epilogue. With no slices it serves an empty K.
struct SplitKReduceArguments {
  LineGrid grid;  // a piece is one element, or `transposed_run_bytes` of a row of sums
  StridedView partial, d;
  i64 slice_stride;
  int slices;
  int second_offset;  // in a gated product, the columns from a sum to its second; else 0
  bool lines_are_columns;
  GroupOffsets row_groups;  // if groups share out the rows
  int transposed_columns;   // d's, if one slice of row-major sums goes to a column-major d in runs; else 0
};

}  // namespace estoc::detail
