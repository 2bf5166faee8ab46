// Turns a narrow operand in shared memory into the f16 or bf16 pairs of an MMA's fragment. A decoder serves one row of
// a tile over `packed_k` of K, for one of the four lanes that share the row:
//
//   a constructor   from the tile, the row, where that K starts, and the lane's place among the four
//   pair(j)         the elements at 8j + 2 * place and the next one, for j up to 7
//
// The compiler merges what the calls of `pair` have in common, such as a group's scale.
#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/operand/gate_up_loader.hpp>
#include <estoc/spec/operand_spec.hpp>
#include <estoc/tile/lane_map.hpp>

namespace estoc::detail {

template <class T> struct Pairs {
  static constexpr bool is_f16 = is_same<T, f16>;
  static constexpr u32 signs = 0x80008000, ones = is_f16 ? 0x3c003c00 : 0x3f803f80;
  // 1024 or 128. From there up the spacing is 1, so an integer in the low bits is simply added.
  static constexpr u32 integer_base = is_f16 ? 0x64006400 : 0x43004300;

  ESTOC_DEVICE static u32 add(u32 x, u32 y) { return arch::fma_pairs<T>(x, ones, y); }
  ESTOC_DEVICE static u32 multiply(u32 x, u32 y) { return arch::fma_pairs<T>(x, y, signs); }

  // Bytes 2 * half and 2 * half + 1 of a word, less a zero point. All are unsigned, and the differences are exact.
  template <bool is_centered> ESTOC_DEVICE static u32 of_bytes(u32 word, int half, u32 zero_point = 128) {
    const u32 biased = arch::permute_bytes(word, integer_base, half == 0 ? 0x5150 : 0x5352);
    if constexpr (is_f16) return add(biased, (integer_base | signs) + zero_point * 0x10001);
    // bf16 has room for only seven bits. The eighth picks -128 or -256, which makes it the byte less 128.
    const auto centered = [](u32 x) {
      return add(x & 0xff7fff7f, arch::mask_and_flip(x, 0x00800080, integer_base | signs | 0x00800080));
    };
    if constexpr (is_centered) return centered(biased);
    return add(centered(biased), centered(integer_base + zero_point * 0x10001) ^ signs);
  }

  template <class Fp8> ESTOC_DEVICE static u32 of_fp8(u16 bytes) {
    const u32 halves = arch::fp8_pair_to_f16<Fp8>(bytes);
    if constexpr (is_f16) return halves;
    const auto wide = [&](int half) { return reinterpret_bits<u32>(arch::widen(arch::half_of<f16>(halves, half))); };
    return arch::permute_bytes(wide(0), wide(1), 0x7632);
  }
};

// For an ordinary array of 8-bit elements. Every value is exact in both types.
template <OperandSpec operand, class Tile> class ByteDecoder {
 public:
  ByteDecoder() = default;
  ESTOC_DEVICE ByteDecoder(Tile tile, u32 row, u32 k, u32 place) : tile_(tile), row_(row), k_(k + 2 * place) {}

  [[nodiscard]] ESTOC_DEVICE u32 pair(u32 j) const {
    using Wide = Pairs<TypeOf<operand.multiplied>>;
    const auto at = [&](u32 i) { return address_from(tile_, row_, k_, 0, 8 * j + i); };
    const u16 bytes = Tile::major == arch::Major::k ? arch::load_shared<u16>(at(0))
                                                    : arch::load_shared<u8>(at(0)) | arch::load_shared<u8>(at(1)) << 8;
    if constexpr (operand.stored == DType::u8)
      return Wide::template of_bytes<false>(bytes, 0, 0);
    else if constexpr (operand.stored == DType::s8)
      return Wide::template of_bytes<true>(bytes ^ 0x8080, 0);
    else
      return Wide::template of_fp8<TypeOf<operand.stored>>(bytes);
  }

 private:
  Tile tile_;
  u32 row_, k_;
};

// What a decoder's values must be multiplied by. int4 is read as bf16's subnormal numbers, which no scale lifts all the
// way.
ESTOC_HOST_DEVICE constexpr float decoder_gain(const Packing& packing, DType type) {
  return packing.exists && packing.format == WeightFormat::int4 && type == DType::bf16 ? 128 : 1;
}

// For a quantized weight, which is left without its column's scale. The constructor makes all the loads.
template <Packing packing, class T> class PackedDecoder {
 public:
  PackedDecoder() = default;
  template <class Tile> ESTOC_DEVICE PackedDecoder(Tile tile, u32 row, u32 k, u32 place) {
    codes_ = arch::load_shared<Codes>(tile.codes(row, k) + place * u32(sizeof(Codes)));
    const arch::SharedAddress block = tile.scale_block(row, k);
    if constexpr (packing.has_scales)
      scales_ = load_words<Scales, groups * scale_bytes>(block + packing.scale_offset(row, 0));
    if constexpr (packing.has_zero_points)
      zero_points_ = load_words<u32, groups>(block + packing.zero_point_offset(row, 0));
    if constexpr (packing.format == WeightFormat::nf4) table_ = nf4_value(arch::lane_index() % 16);
  }

  [[nodiscard]] ESTOC_DEVICE u32 pair(u32 j) const {
    const u32 group = j * groups / 8;
    if constexpr (packing.format == WeightFormat::nf4) {
      return nf4_pair(j, packing.has_scales ? wide_scale(group) : 1);
    } else if constexpr (!packing.has_scales) {
      return unscaled_pair(j, group);
    } else if constexpr (packing.format == WeightFormat::int4 && !packing.has_zero_points && !Wide::is_f16 &&
                         packing.scale_type == DType::bf16) {
      // The zero point is a power of two, so its product with the scale is exact, and one FMA does it all.
      constexpr u32 sixteenth = 0x3d803d80, minus_eight = 0x80088008;
      const u32 scales = scales_.values[group / 2];
      return arch::fma_pairs<T>(nibbles(j / 2 * 2) & nibble_mask(j),
                                arch::repeated_half(j % 2 == 0 ? scales : Wide::multiply(scales, sixteenth), group % 2),
                                arch::repeated_half(Wide::multiply(scales, minus_eight), group % 2));
    } else if constexpr (packing.is_fp4() || packing.scale_type == dtype_of<T> || packing.scale_type == DType::bf16) {
      return Wide::multiply(unscaled_pair(j, group), exact_scale(group));
    } else {
      // The scale has more bits than T. Rounding it would add the same error to a whole group.
      const float scale = wide_scale(group);
      const u32 high = arch::pack<T>(scale, scale), values = unscaled_pair(j, group);
      const float rest = scale - arch::widen(arch::half_of<T>(high, 0));
      return arch::fma_pairs<T>(values, high, Wide::multiply(values, arch::pack<T>(rest, rest)));
    }
  }

 private:
  using Wide = Pairs<T>;
  static constexpr int groups = packing.groups_in_block(), scale_bytes = packing.scale_bytes();
  using Codes = Vector<u32, packing.code_bits() / 2>;
  using Scales = Vector<u32, greater(groups* scale_bytes / 4, 1)>;

  template <class Words, int bytes> ESTOC_DEVICE static Words load_words(arch::SharedAddress from) {
    if constexpr (bytes >= 4)
      return arch::load_shared<Words>(from);
    else
      return {arch::load_shared<Conditional<bytes == 1, u8, u16>>(from)};
  }

  // Nibbles 0 and 4 are the pair's.
  [[nodiscard]] ESTOC_DEVICE u32 nibbles(u32 j) const { return codes_.values[j / 4] >> j % 4 * 4; }
  // An odd pair is left where it is, 16 times too large, which saves a shift.
  ESTOC_DEVICE static u32 nibble_mask(u32 j) { return 0x000f000f << j % 2 * 4; }

  [[nodiscard]] ESTOC_DEVICE u32 unscaled_pair(u32 j, u32 group) const {
    const u32 zero_point = packing.has_zero_points ? zero_points_ >> 8 * group & 0xff : packing.middle_code();
    if constexpr (packing.format == WeightFormat::int4) {
      const u32 zero_points = zero_point * 0x10001;
      if constexpr (Wide::is_f16) {
        constexpr u32 sixteenth = 0x2c002c00, minus_64 = 0xd400d400;
        const u32 biased = arch::mask_and_flip(nibbles(j / 2 * 2), nibble_mask(j), Wide::integer_base);
        return j % 2 == 0 ? Wide::add(biased, (Wide::integer_base | Wide::signs) + zero_points)
                          : arch::fma_pairs<T>(biased, sixteenth, minus_64 + 16 * zero_points);
      }
      constexpr u32 two_to_126 = 0x7e807e80, two_to_122 = 0x7c807c80;
      return arch::fma_pairs<T>(nibbles(j / 2 * 2) & nibble_mask(j), j % 2 == 0 ? two_to_126 : two_to_122,
                                Wide::multiply(zero_points | Wide::signs, two_to_126));
    } else if constexpr (packing.format == WeightFormat::int8) {
      return Wide::template of_bytes<!packing.has_zero_points>(codes_.values[j / 2], j % 2, zero_point);
    } else if constexpr (packing.format == WeightFormat::fp8) {
      return Wide::template of_fp8<e4m3>(u16(codes_.values[j / 2] >> j % 2 * 16));
    } else {
      // The exponent keeps e2m1's bias, so the value is too small by T's `scale_unit`.
      const u32 bits = fp4_bits(codes_.values[j / 4], j % 4);
      return Wide::is_f16 ? arch::mask_and_flip(bits << 3, 0x0e000e00, bits & Wide::signs) : bits & 0x81c081c0;
    }
  }

  // Each lane holds one entry of the table, twice in 32 lanes.
  [[nodiscard]] ESTOC_DEVICE u32 nf4_pair(u32 j, float scale) const {
    return arch::pack<T>(arch::shuffle(table_, nibbles(j) % 32) * scale,
                         arch::shuffle(table_, (nibbles(j) >> 16) % 32) * scale);
  }

  [[nodiscard]] ESTOC_DEVICE float wide_scale(u32 group) const {
    if constexpr (packing.scale_type == DType::f32)
      return reinterpret_bits<float>(scales_.values[group]) * packing.scale_unit();
    else
      return arch::widen(arch::half_of<TypeOf<packing.scale_type>>(scales_.values[group / 2], group % 2)) *
             packing.scale_unit();
  }

  // In both halves. FP4's values already have the factor `scale_unit`.
  [[nodiscard]] ESTOC_DEVICE u32 exact_scale(u32 group) const {
    constexpr bool is_same_type = packing.scale_type == dtype_of<T>;
    if constexpr (packing.is_fp4()) {
      const u32 bytes = arch::permute_bytes(scales_.values[0], 0, group < 2 ? 0x4140 : 0x4342);
      constexpr u32 rebias = (254 - 30) * 0x00800080;  // from f16's largest exponent to bf16's
      if constexpr (is_same_type || !Wide::is_f16)
        return arch::repeated_half(is_same_type ? bytes * 128 : bytes * 16 + rebias, group % 2);
      const float scale = arch::widen(arch::half_of<bf16>(bytes * 128, group % 2)) * 0x1p-112F;
      return arch::pack<T>(scale, scale);
    } else if constexpr (is_same_type) {
      constexpr u32 units = Wide::is_f16 ? 0x04000400 : 0x00800080;
      return arch::repeated_half(Wide::multiply(scales_.values[group / 2], units), group % 2);
    } else {
      return arch::pack<T>(wide_scale(group), wide_scale(group));
    }
  }

  Codes codes_;
  Scales scales_;
  u32 zero_points_;
  float table_;
};

// For any tile of the operand, SwiGLU's included.
template <OperandSpec operand, class Tile> ESTOC_DEVICE auto decoder_at(Tile tile, u32 row, u32 k, u32 place) {
  if constexpr (requires { tile.half(row); })
    return decoder_at<operand>(tile.half(row), Tile::row_in_half(row), k, place);
  else if constexpr (operand.packing.exists)
    return PackedDecoder<operand.packing, TypeOf<operand.multiplied>>(tile, row, k, place);
  else
    return ByteDecoder<operand, Tile>(tile, row, k, place);
}

// Once for each tile, before slices of K are added.
template <OperandSpec operand, class Sum, int rows, int columns>
ESTOC_DEVICE void apply_gain(Sum (&sums)[rows][columns]) {
  if constexpr (constexpr float gain = decoder_gain(operand.packing, operand.multiplied); gain != 1) {
    ESTOC_UNROLL
    for (int i = 0; i < rows * columns; ++i) sums[i / columns][i % columns] *= gain;
  }
}

// A Fragment of the warp layer that is decoded as it is loaded. `first_k` is a multiple of `packed_k`.
template <OperandSpec operand, class Fragment> struct DecodedFragment : Fragment {
  template <class Tile> ESTOC_DEVICE void load(const Tile& tile, u32 first_mn, u32 first_k, u32 step) {
    constexpr LaneAxis mn_axis = Fragment::lane_map.rows, k_axis = Fragment::lane_map.columns;
    const u32 lane = arch::lane_index();
    ESTOC_UNROLL
    for (int i = 0; i < Fragment::own_rows; ++i) {
      const u32 row = first_mn + mn_axis.first(lane) + mn_axis.offset(i);
      ESTOC_UNROLL
      for (int r = 0; r < Fragment::row_registers; ++r) {
        const u32 k = step * Fragment::depth + k_axis.offset(2 * r), lane_k = k_axis.first(lane) + k % 8;
        // Where the lanes span only 8 of K, as mma.sync's do, the pair's index is a constant.
        const u32 j = k % packed_k / 8 + (k_axis.period() > 8 ? lane_k / 8 : 0);
        this->registers[i][r] =
            decoder_at<operand>(tile, row, first_k + k / packed_k * packed_k, lane_k / 2 % 4).pair(j);
      }
    }
  }
};

}  // namespace estoc::detail
