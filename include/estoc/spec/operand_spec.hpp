// One operand of a kernel: its types, where its tiles come from, and what happens to them before the MMA.
#pragma once

#include <estoc/arch/types.hpp>
#include <estoc/core/indices.hpp>
#include <estoc/core/packing.hpp>

namespace estoc::detail {

// With tap reuse, one TMA load of an image row serves a filter's three taps along W, each starting one pixel later.
// The load takes a halo for that, as many pixels as keep the swizzle pattern whole.
inline constexpr int reused_taps = 3, halo_pixels = 8;

// Each has a loader in operand/ for TMA, and one for cp.async.
enum class OperandSource {
  matrix,
  gate_up,         // a gated B: a tile has columns of the left half of the matrix, then the same ones of the right half
  im2col,          // the image of fprop and dgrad: a row for each output pixel, with taps and channels along K
  im2col_k,        // the images of wgrad, whose pixels run along K
  filter,          // of fprop and dgrad: a matrix for each tap
  channels_first,  // an image of wgrad as a K-major matrix, whose K runs over one image after another; TMA only
  gathered_rows,   // a matrix whose rows are chosen by indices; cp.async only
  gathered_k,      // the same along K
};

// Done in registers, between shared memory and the MMA.
enum class OperandTransform {
  none,
  transpose,  // wgmma reads tf32 from shared memory only K-major
  decode,     // the narrow operand of a mixed pair becomes f16 or bf16
  sparse,     // 2:4: wgmma is given the metadata, and for other instructions the zeros are put back
  complex,    // a compact complex B is expanded; see operand/complex_matrix.hpp
};

// An operand's scales for each `scale_block` of K.
struct BlockScaling {
  int width = 0;  // the rows of A, or columns of B, that share a scale; 0 without scales
  DType type = DType::f32;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool exists() const { return width != 0; }
  bool operator==(const BlockScaling&) const = default;
};

// What must happen to A before the kernel for a quantized weight can read it.
struct GatherSpec {
  DType from, to;       // FP8 is widened
  BlockScaling scales;  // which are applied on the way
  bool reorders;        // as the weight's rows are
  bool operator==(const GatherSpec&) const = default;
};

struct OperandSpec {
  DType stored;      // in global and shared memory
  DType multiplied;  // as the MMA reads it, which for f32 can be tf32
  arch::Major major;
  OperandSource source;
  OperandTransform transform;
  int taps;  // that share a stage: 1, or `reused_taps`
  BlockScaling scales;
  Packing packing;  // if it is a quantized or sparse weight, whose codes are `stored`

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool is_decoded() const { return transform == OperandTransform::decode; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool is_compact_complex() const {
    return transform == OperandTransform::complex;
  }
  // That it has in memory for this many rows of A, or columns of B.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int stored_rows(int extent) const {
    return is_compact_complex() ? extent / 2 : extent;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Axis gathered() const {
    return source == OperandSource::gathered_rows ? Axis::rows
           : source == OperandSource::gathered_k  ? Axis::columns
                                                  : Axis::none;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int bytes() const { return size_of(stored); }
  // With its share of a quantized weight's scales.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr double bytes_per_element() const {
    if (!packing.exists) return bits_in(stored) / (is_compact_complex() ? 16.0 : 8.0);
    return double(packing.row_bytes()) / packed_k +
           double(packing.scale_block_bytes()) / packed_rows / packing.scale_block_k();
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int elements_in(int byte_count) const {
    return 8 * byte_count / bits_in(stored);
  }
  // `extent` is the tile's M for A, and its N for B. Reused taps are views of the same pixels.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int stage_bytes(int extent, int tile_k) const {
    if (taps > 1 && source == OperandSource::im2col) return 128 * (extent + halo_pixels);
    if (taps > 1 && source == OperandSource::im2col_k) return 128 * (tile_k + halo_pixels);
    if (packing.exists && source == OperandSource::gate_up) return 2 * packing.tile_bytes(extent / 2, tile_k);
    if (packing.exists) return packing.tile_bytes(extent, tile_k);
    return stored_rows(extent) * tile_k * bits_in(stored) / 8;
  }
  bool operator==(const OperandSpec&) const = default;
};

}  // namespace estoc::detail
