// Host only: all that a launch plan depends on in a problem. It has no addresses, so plans can be cached by it.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include <estoc/spec/conv_shape.hpp>
#include <estoc/spec/gemm_traits.hpp>

namespace estoc::detail {

// A kernel covers the last two batch dimensions of a problem, the outer and the inner one.
struct BatchCounts {
  i64 outer, inner;

  [[nodiscard]] i64 total() const { return outer * inner; }
  bool operator==(const BatchCounts&) const = default;
};

// How an array lies in memory. A is seen as M x K and B as N x K, so for both, row-major is K-major.
struct LayoutInfo {
  Layout layout;
  // In elements, up to 16 bytes of them. With 1, any strides are possible. With 0, no single stride walks the rows.
  int alignment;         // of where the contiguous rows or columns start
  int length_alignment;  // of where they start and end
  int pitch_alignment;   // in bytes, up to a cache line
  bool misaligned_rows;  // reading 128 bytes of a row can touch two cache lines
  // The layout whose contiguous dimension has the smaller stride, if any. A copy into the other one transposes.
  std::optional<Layout> stride_order;
  BatchCounts matrices;  // that exist in memory: a broadcast dimension counts once
  bool operator==(const LayoutInfo&) const = default;
};

struct ConvInfo {
  ConvShape shape;
  // One stride walks the pixels of d and of each epilogue source, or those of each image; see `result_per_image`.
  bool result_is_matrices;
  // Of a, b and d: the alignment of each image's pixels, in elements. It is 1 unless those are contiguous, and 0 if no
  // single stride walks them. A filter's pixels are its taps.
  std::array<int, 3> pixel_alignments;
  bool has_aligned_channels;  // each pixel of d starts and ends on a multiple of 16 bytes
  int image_alignment;        // that x and y both have
  bool operator==(const ConvInfo&) const = default;
};

struct GemmExtents {
  i64 m, n, k;          // n counts the columns of B, which are twice the result's if that takes two
  BatchCounts batches;  // groups count as batches
  bool operator==(const GemmExtents&) const = default;
};

// The rest says which dimensions a reduction keeps.
struct SinkInfo {
  SinkKind kind;
  bool keeps_rows = false, keeps_columns = false;
  i64 kept_batches = 1, reduced_batches = 1;

  bool operator==(const SinkInfo&) const = default;
};

struct SinksInfo {
  std::vector<SinkInfo> each{};
  i64 rows = 0, columns = 0;  // of each of the result's matrices, as in a Problem
  DType partial_type = DType::f32;
  int stored_bytes = 0;  // for each element

  [[nodiscard]] bool reduce() const { return std::ranges::any_of(each, is_reduction, &SinkInfo::kind); }
  bool operator==(const SinksInfo&) const = default;
};

// The scales of a's rows, where those are gathered.
struct GatheredScales {
  int element_bytes;
  i64 columns;

  bool operator==(const GatheredScales&) const = default;
};

struct ProblemSignature {
  GemmTraits traits;
  GemmExtents extents;  // for a convolution, of its implicit GEMM without any padding
  LayoutInfo a, b, d;
  std::optional<ConvInfo> conv{};
  std::optional<ConvPass> pointwise{};  // the GEMM stands for this pass of a 1x1 convolution
  std::optional<GatherSpec> gather{};   // the traits describe A after it
  std::optional<GatheredScales> gathered_scales{};
  SinksInfo sinks{};
  int source_bytes = 0;           // that the epilogue reads from whole matrices for each element
  int epilogue_instructions = 0;  // for each element, roughly
  int row_instructions = 0;       // those of them whose result is the same all along a row
  bool clears_rest = false, batch_invariant = false, sum_may_wrap = true;  // as in Problem
  bool operator==(const ProblemSignature&) const = default;
};

}  // namespace estoc::detail
