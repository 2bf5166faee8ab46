// A quantized weight in global or host memory, element by element. Plain C++, for the host too.
#pragma once

#include <estoc/core/packing.hpp>

namespace estoc::detail {

// Where the parts of one matrix start, in bytes. Its ColumnScales come first, unless it is sparse.
struct PackedSections {
  i64 row_blocks;
  i64 codes, scales, order, bytes;
};

// The epilogue multiplies by `rounded`. With `rest`, dequantizing is exact even where a format divides by a scale.
struct ColumnScale {
  float rounded, rest;
};

// It is seen as N x K. Along K it may be reordered and padded, so that each group is contiguous.
struct PackedMatrix {
  u8* data;
  PackedSections sections;
  Packing packing;

  [[nodiscard]] ESTOC_HOST_DEVICE ColumnScale& column_scale(i64 row) const {
    return reinterpret_cast<ColumnScale*>(data)[row];
  }
  // The row of the caller's matrix that lies at this K, or -1. Only for a reordered one.
  [[nodiscard]] ESTOC_HOST_DEVICE int& order(i64 k) const { return reinterpret_cast<int*>(data + sections.order)[k]; }
  [[nodiscard]] ESTOC_HOST_DEVICE u32& word(i64 row, i64 k) const {
    return reinterpret_cast<u32*>(codes(row, k))[packing.word_index(u32(k))];
  }
  [[nodiscard]] ESTOC_HOST_DEVICE u8* scale(i64 row, i64 k) const {
    return scale_block(row, k) + packing.scale_offset(u32(row), u32(k));
  }
  [[nodiscard]] ESTOC_HOST_DEVICE u8* zero_point(i64 row, i64 k) const {
    return scale_block(row, k) + packing.zero_point_offset(u32(row), u32(k));
  }

  // For the group of four that holds an element of a sparse weight.
  [[nodiscard]] ESTOC_HOST_DEVICE u8* kept(i64 row, i64 k) const {
    return codes(row / packed_rows * packed_rows, k) + packing.kept_offset(u32(row % packed_rows), u32(k));
  }
  [[nodiscard]] ESTOC_HOST_DEVICE u32& metadata(i64 row, i64 k) const {
    return reinterpret_cast<u32*>(scale_block(row, k))[packing.metadata_bit(u32(row), u32(k)) / 32];
  }

  // The eight weights from a multiple of 8 along K, each rounded once. `factor` stands for the column's scale.
  ESTOC_HOST_DEVICE void decode(i64 row, i64 k, double factor, float (&weights)[8]) const {
    if (packing.is_sparse()) return expand(row, k, weights);
    const auto group_scale = float(packing.has_scales ? factor * packing.scale_unit() * stored_scale(row, k) : factor);
    const int zero = packing.has_zero_points ? *zero_point(row, k) : packing.middle_code();
    ESTOC_UNROLL
    for (u32 i = 0; i < 8; i += 2) {
      const u32 pair = packing.decoded(word(row, k + i), packing.pair_index(u32(k)));
      weights[i] = value_of(pair & 0xffff, zero) * group_scale;
      weights[i + 1] = value_of(pair >> 16, zero) * group_scale;
    }
  }
  ESTOC_HOST_DEVICE void dequantize(i64 row, i64 k, float (&weights)[8]) const {
    decode(row, k, packing.is_sparse() ? 1 : double(column_scale(row).rounded) + column_scale(row).rest, weights);
  }

 private:
  [[nodiscard]] ESTOC_HOST_DEVICE u8* codes(i64 row, i64 k) const {
    return data + sections.codes + (u64(k) / packed_k * sections.row_blocks * packed_rows + row) * packing.row_bytes();
  }
  ESTOC_HOST_DEVICE void expand(i64 row, i64 k, float (&weights)[8]) const {
    const int bits = packing.code_bits();
    ESTOC_UNROLL
    for (u32 first = 0; first < 8; first += 4) {
      const u8* const at = kept(row, k + first);
      const u64 four =
          with_zeros<u64>(bits == 16 ? *reinterpret_cast<const u32*>(at) : *reinterpret_cast<const u16*>(at),
                          metadata(row, k) >> packing.metadata_bit(u32(row), u32(k) + first) % 32, bits);
      ESTOC_UNROLL
      for (u32 i = 0; i < 4; ++i) weights[first + i] = value_of(u32(four >> i * bits), 0);
    }
  }
  [[nodiscard]] ESTOC_HOST_DEVICE u8* scale_block(i64 row, i64 k) const {
    return data + sections.scales +
           (k / packing.scale_block_k() * sections.row_blocks + row / packed_rows) * packing.scale_block_bytes();
  }
  [[nodiscard]] ESTOC_HOST_DEVICE float stored_scale(i64 row, i64 k) const {
    const u8* const at = scale(row, k);
    if (packing.format == WeightFormat::mxfp4) return e8m0{*at};
    if (packing.format == WeightFormat::nvfp4) return reinterpret_bits<f16>(u16(*at << 7));
    if (packing.scale_type == DType::f32) return *reinterpret_cast<const float*>(at);
    if (packing.scale_type == DType::f16) return *reinterpret_cast<const f16*>(at);
    return *reinterpret_cast<const bf16*>(at);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE float value_of(u32 code, int zero) const {
    if (packing.is_integer()) return float(int(code) - zero);
    if (packing.is_fp4()) return fp4_value(code);
    switch (packing.code_type()) {
      case DType::f16: return reinterpret_bits<f16>(u16(code));
      case DType::bf16: return reinterpret_bits<bf16>(u16(code));
      case DType::e4m3: return reinterpret_bits<e4m3>(u8(code));
      case DType::e5m2: return reinterpret_bits<e5m2>(u8(code));
      case DType::s8: return s8(code);
      default: return nf4_value(code);
    }
  }
};

}  // namespace estoc::detail
