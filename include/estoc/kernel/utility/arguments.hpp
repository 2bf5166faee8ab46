// Arguments of the utility kernels, which only move data.
#pragma once

#include <estoc/core/indices.hpp>
#include <estoc/core/view.hpp>
#include <estoc/operand/complex_matrix.hpp>
#include <estoc/operand/merged_phases.hpp>
#include <estoc/operand/packed_matrix.hpp>
#include <estoc/scheduler/group_offsets.hpp>

namespace estoc::detail {

inline constexpr int utility_threads = 256;

// Lays blocks over the rows of a batch of matrices, as rectangles 2^width_log2 threads wide. A thread takes one vector:
// 16 bytes, unless the kernel's arguments say otherwise.
struct RowGrid {
  u32 blocks, all_rows;
  int vectors, width_log2;
  Divisor rows, column_blocks;
  bool operator==(const RowGrid&) const = default;
};

// Copies the rows of `from` into dense rows that are padded with zeros to a multiple of 16 bytes.
struct RepackArguments {
  RowGrid grid;  // where a thread takes several rows, they count as one
  StridedView from;
  int row_length;
  void* to;
  int operand;             // 0 for A and 1 for B. For tf32x3, that third of a row gets the low parts
  Divisor image_length{};  // if `by_elements`: after this many, a row goes on in the next matrix
  Indices indices{};       // if it gathers
  bool conjugates = false;
  bool operator==(const RepackArguments&) const = default;
};

// What a repack kernel is compiled for.
struct RepackSpec {
  int element_bytes = 0;
  bool splits_tf32x3 = false;
  int rows = 1;                // that a thread takes. Above 1, the source is column-major and aligned to as many
  bool by_elements = false;    // each element is addressed on its own, by an ImageCoordinate
  Axis gathered = Axis::none;  // the rows or the columns of the copy, which indices choose
  ComplexForm complex = ComplexForm::none;  // of the copy
  bool k_major = false;                     // a complex copy is
  bool operator==(const RepackSpec&) const = default;
};

// Copies A for a quantized weight, into dense rows of f16 or bf16 that are padded like a repack's.
struct GatherArguments {
  RowGrid grid;
  StridedView from, scales;
  GroupOffsets row_groups;  // if groups divide the rows
  StridedView order;        // if it reorders: the column of `from` for each one of the copy, or -1 for zeros
  Indices rows;             // of `from`, if they are gathered
  int columns, row_length;  // of `from`, and of the copy
  void* to;
};

// The grid's rows are the weight's columns, and a vector is eight elements.
struct DequantizeArguments {
  RowGrid grid;
  u8* from;
  i64 matrix_stride;
  PackedSections sections;
  StridedView to;  // N x K
  int k, stored_k;
  bool is_reordered, takes_vectors;
};

// Writes the filter of merged groups or merged stride phases, as a dense K-major matrix for each tap.
struct MergeFilterArguments {
  RowGrid grid;
  StridedView from;  // the first group's N x K, with the taps as batches
  i64 group_stride;
  void* to;
  Divisor group_rows, merged_groups;
  int group_columns;
  MergedPhases phases;
};

// Copies images so that each pixel holds the channels of all the taps along H, padded to a multiple of 16 bytes. A row
// of the copy has the pixels of one row of windows, from `first_w` on, and may have a gap of zeros.
struct UnfoldArguments {
  RowGrid grid;
  StridedView from;  // its images and their rows are the batches
  void* to;
  int height, width, first_h, first_w, taps, stride, dilation;
  Divisor channels, pixel_vectors;
  int gap_start, gap_vectors;
};

struct ClearArguments {
  RowGrid grid;  // of one row, whose vectors are words
  u32* words;
};

inline constexpr int max_results = 8;  // of an epilogue

struct DenseArray {
  u8* data;
  i64 bytes, row_bytes;
};

// Sets the rows of new results that lie past the last group to zero, or with no groups, all of them.
struct ClearRestArguments {
  GroupOffsets groups;
  int rows, count;
  DenseArray arrays[max_results];
};

// What a kernel that quantizes rows is compiled for.
struct QuantizeSpec {
  DType from, to;
  bool aligned;  // both arrays take vectors
  int held;      // the vectors that a thread keeps in registers
  // Unless this is 0 the source is column-major, and so many threads read neighbouring vectors of a column, whether or
  // not the result takes vectors.
  int threads_down = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool transposes() const { return threads_down != 0; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int vector_length() const {
    return aligned || transposes() ? 16 / size_of(from) : 1;
  }
  bool operator==(const QuantizeSpec&) const = default;
};

// Each block of a row gets a scale, and 2^threads_log2 threads. To transpose, those take a vector of rows, which
// counts as one row here.
struct QuantizeArguments {
  StridedView from, to, scales;
  Divisor rows, blocks_in_row;
  u32 blocks;  // in all
  int columns, block_length, threads_log2;
  GroupOffsets row_groups;  // if groups divide the rows
};

// With no slices, the kernel only applies the epilogue, which serves an empty K.
struct SplitKReduceArguments {
  RowGrid grid;  // a vector is one element
  StridedView partial_sums, d;
  i64 slice_stride;
  int slices;
  int columns, column_step;  // the grid has only the first `column_step` of d's columns, and each thread steps on
  int second_offset;         // where a result takes two columns of the sums, how far apart they are; else 0
  int column_factor;         // 2 if those are neighbours, and else 1
  bool stores_d;
  bool column_major;        // the grid's rows are d's columns
  GroupOffsets row_groups;  // if groups divide the rows
  // For a wgrad of merged groups, whose sums lie on a diagonal.
  Divisor group_batches{}, merged_groups{};
  int group_columns = 0;
};

}  // namespace estoc::detail
