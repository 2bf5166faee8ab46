// How a quantized weight's codes, scales and zero points lie in memory. Plain C++, for the host too. Checkpoints hold
// this layout, so it must not change; docs/quantization.md describes it. A 2:4 sparse weight has its kept values in
// place of the codes, and its metadata in place of the scales; see docs/products.md.
#pragma once

#include <estoc/core/number.hpp>

namespace estoc {

// Checkpoints store these numbers.
enum class WeightFormat {
  int4,
  int8,
  fp8,
  mxfp4,
  nvfp4,
  nf4,
  sparse_f16,
  sparse_bf16,
  sparse_e4m3,
  sparse_e5m2,
  sparse_s8
};

// Gives "" for a value that is no enumerator.
ESTOC_HOST_DEVICE constexpr const char* name_of(WeightFormat format) {
  switch (format) {
    case WeightFormat::int4: return "int4";
    case WeightFormat::int8: return "int8";
    case WeightFormat::fp8: return "fp8";
    case WeightFormat::mxfp4: return "mxfp4";
    case WeightFormat::nvfp4: return "nvfp4";
    case WeightFormat::nf4: return "nf4";
    case WeightFormat::sparse_f16: return "sparse_f16";
    case WeightFormat::sparse_bf16: return "sparse_bf16";
    case WeightFormat::sparse_e4m3: return "sparse_e4m3";
    case WeightFormat::sparse_e5m2: return "sparse_e5m2";
    case WeightFormat::sparse_s8: return "sparse_s8";
  }
  return "";
}

namespace detail {

// The weight is seen as N x K, and cut into blocks of this many rows by this much K.
inline constexpr int packed_rows = 16, packed_k = 64;

ESTOC_HOST_DEVICE constexpr u32 rotated_right(u32 word, u32 bits) {
  return word >> bits % 32 | word << (32 - bits) % 32;
}

// One of a word's four FP4 pairs, with the sign in bit 15 of each half and the rest in bits 8 to 6, as in bf16. The
// other bits mean nothing. Three pairs are stored like that, but rotated. The fourth takes the bits that they leave, in
// a code that one multiplication spreads.
ESTOC_HOST_DEVICE constexpr u32 fp4_bits(u32 word, u32 index) {
  return index < 3 ? rotated_right(word, 3 * index) : (word & 0x001b001b) * 0x888;
}

// The metadata of eight groups of four that each keep their first two values. A group has two bits for each place.
// Metadata is stored XORed with this, so that the zeros which lie past a weight's edge are valid too.
inline constexpr u32 first_two_kept = 0x44444444;

// The four values of a group, from its two kept ones and from the low bits of its stored metadata.
template <class Four> ESTOC_HOST_DEVICE constexpr Four with_zeros(u32 kept, u32 metadata, int bits) {
  metadata ^= first_two_kept;
  return Four(kept & ((1U << bits) - 1)) << metadata % 4 * bits | Four(kept >> bits) << metadata / 4 % 4 * bits;
}

// What a kernel knows of the layout. Codes and scales each lie in blocks, which follow each other along N, then K.
struct Packing {
  bool exists = false;
  WeightFormat format = WeightFormat::int4;
  int group = 0;            // the K that shares a stored scale: 16, 32, 64 or 128. A larger group repeats its scale
  bool has_scales = false;  // besides those of the columns
  DType scale_type = DType::f32;
  bool has_zero_points = false;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool is_integer() const {
    return format == WeightFormat::int4 || format == WeightFormat::int8;
  }
  // Their scales are stored as one byte: the eight bits of `scale_type` that follow its sign.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool is_fp4() const {
    return format == WeightFormat::mxfp4 || format == WeightFormat::nvfp4;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool is_sparse() const { return format >= WeightFormat::sparse_f16; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr DType code_type() const {
    switch (format) {
      case WeightFormat::int8: return DType::u8;
      case WeightFormat::fp8:
      case WeightFormat::sparse_e4m3: return DType::e4m3;
      case WeightFormat::sparse_e5m2: return DType::e5m2;
      case WeightFormat::sparse_f16: return DType::f16;
      case WeightFormat::sparse_bf16: return DType::bf16;
      case WeightFormat::sparse_s8: return DType::s8;
      default: return DType::u4;
    }
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int code_bits() const { return bits_in(code_type()); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int middle_code() const { return 1 << (code_bits() - 1); }

  // A block of codes has one row after another.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int row_bytes() const {
    return packed_k * code_bits() / (is_sparse() ? 16 : 8);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int code_block_bytes() const { return packed_rows * row_bytes(); }
  // In a row, each of the four lanes that share it in an MMA finds its own words side by side. A word holds four or two
  // of the lane's pairs, which lie 8 apart along K.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr u32 pairs_in_word() const { return 16 / code_bits(); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr u32 word_index(u32 k) const {
    return (k / 2 % 4 * 8 + k % packed_k / 8) / pairs_in_word();
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr u32 pair_index(u32 k) const { return k / 8 % pairs_in_word(); }

  // A pair is two codes 16 bits apart. These put one into a word, and take it out.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr u32 encoded(u32 pair, u32 index) const {
    if (code_bits() == 8) return (pair | pair >> 8) << 16 >> 16 << 16 * index;
    if (!is_fp4()) return pair << 4 * index;
    const u32 signs = pair >> 3 & 0x10001, magnitudes = pair & 0x70007;
    if (index < 3) return rotated_right(signs << 15 | magnitudes << 6, 32 - 3 * index);
    return signs << 4 | (pair & 0x10001) << 3 | (((magnitudes >> 1 & 0x30003) + 3 * signs) & 0x30003);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr u32 decoded(u32 word, u32 index) const {
    if (code_bits() == 8) return (word >> 16 * index & 0xff) | (word >> 16 * index & 0xff00) << 8;
    if (!is_fp4()) return word >> 4 * index & 0xf000f;
    return (fp4_bits(word, index) >> 12 & 0x80008) | (fp4_bits(word, index) >> 6 & 0x70007);
  }

  // Of the two kept values of a group of four, from the first block at that K. They lie in wgmma's core matrices of 8
  // rows by 16 bytes, which follow each other along K, then N.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr u32 kept_offset(u32 row, u32 k) const {
    const u32 byte = k % packed_k / 4 * (code_bits() / 4);
    return row / 8 * 8 * row_bytes() + byte / 16 * 128 + row % 8 * 16 + byte % 16;
  }
  // Of that group's metadata in its block, which has a word for each lane of a warp, as the sparse MMAs take them.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr u32 metadata_bit(u32 row, u32 k) const {
    const u32 run = 256 / code_bits(), first = k % packed_k / 4 * 4;
    return row % 8 * 128 + (first / run * 2 + row / 8 % 2) * run + first % run;
  }

  // A block of scales has those of each row, and then the zero points of each row.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int scale_block_k() const { return greater(group, +packed_k); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int groups_in_block() const { return scale_block_k() / group; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int scale_bytes() const {
    return !has_scales ? 0 : is_fp4() ? 1 : size_of(scale_type);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int scale_block_bytes() const {
    if (is_sparse()) return packed_rows * packed_k / 8;
    return packed_rows * groups_in_block() * (scale_bytes() + (has_zero_points ? 1 : 0));
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr u32 scale_offset(u32 row, u32 k) const {
    return (row % packed_rows * groups_in_block() + k % scale_block_k() / group) * scale_bytes();
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr u32 zero_point_offset(u32 row, u32 k) const {
    return (packed_rows * scale_bytes() + row % packed_rows) * groups_in_block() + k % scale_block_k() / group;
  }
  // A stored scale times this is below 4, so that no decoded weight overflows f16. A power of two moves each column's
  // largest scale to the top of its type's range, which loses no bit, and the column's own scale undoes it.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr float scale_unit() const {
    return scale_type == DType::f16 ? 0x1p-14F : 0x1p-126F;
  }

  // In shared memory.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int code_tile_bytes(int rows, int k) const {
    return rows * k * row_bytes() / packed_k;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int scale_tile_bytes(int rows, int k) const {
    return rows / packed_rows * ceil_div(k, scale_block_k()) * scale_block_bytes();
  }
  // The padding keeps the next tile's swizzle pattern aligned.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int tile_bytes(int rows, int k) const {
    return round_up(code_tile_bytes(rows, k) + scale_tile_bytes(rows, k), 1024);
  }
  bool operator==(const Packing&) const = default;
};

// The quantiles of a normal distribution that QLoRA defines.
ESTOC_HOST_DEVICE float nf4_value(u32 code) {
  static const float values[] = {-1.0F,
                                 -0.6961928009986877F,
                                 -0.5250730514526367F,
                                 -0.39491748809814453F,
                                 -0.28444138169288635F,
                                 -0.18477343022823334F,
                                 -0.09105003625154495F,
                                 0.0F,
                                 0.07958029955625534F,
                                 0.16093020141124725F,
                                 0.24611230194568634F,
                                 0.33791524171829224F,
                                 0.44070982933044434F,
                                 0.5626170039176941F,
                                 0.7229568362236023F,
                                 1.0F};
  return values[code];
}

ESTOC_HOST_DEVICE float fp4_value(u32 code) {
  const u32 magnitude = code & 7, bits = magnitude < 2 ? magnitude * 0x3f000000 : 0x3f000000 + (magnitude << 22);
  return reinterpret_bits<float>(code >> 3 << 31 | bits);
}

}  // namespace detail
}  // namespace estoc
