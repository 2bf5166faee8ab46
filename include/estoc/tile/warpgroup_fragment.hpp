// An A operand of wgmma in the registers of a warpgroup.
#pragma once

#include <estoc/tile/fragment.hpp>
#include <estoc/tile/warpgroup_accumulators.hpp>

namespace estoc {

// 64 rows by `depth` of K.
template <class T, int depth_> struct WarpgroupFragment {
  using Element = T;
  static constexpr int extent = 64, depth = depth_, steps = depth * bits_of<T> / 256;
  static_assert(bits_of<T> == 8 || bits_of<T> == 16 || detail::is_same<T, tf32>,
                "wgmma takes an A of f16, bf16, tf32, FP8 or 8-bit integers");
  static_assert(depth * bits_of<T> % 256 == 0, "the depth of a fragment must be a multiple of 32 bytes");

  arch::Register<T> registers[steps][4];  // as arch::wgmma takes them

  // For whole warps. `first_row` must be a multiple of 8, and `first_k` of `depth`.
  template <class Tile> ESTOC_DEVICE void load(const Tile& tile, u32 first_row = 0, u32 first_k = 0) {
    static_assert(detail::is_same<typename Tile::Element, T>, "the tile has another element type");
    Fragment<T, 16, depth, LaneMap{{1, 0b11100}, {32 / bits_of<T>, 0b11}}, 2> part;
    part.load(tile, first_row + detail::first_row_of_warp(), first_k);
    ESTOC_UNROLL
    for (int r = 0; r < 4 * steps; ++r) registers[r / 4][r % 4] = part.registers[r % 2][r / 2];
  }

  // For whole warps. Converts a product's result, whose columns become K. With 16 bits each thread already holds the
  // elements that it needs. Otherwise the four lanes of a row exchange them.
  template <class Sum, int columns> ESTOC_DEVICE void assign(const WarpgroupAccumulators<Sum, columns>& acc) {
    static_assert(columns == depth, "the accumulators must have as many columns as the fragment has K");
    ESTOC_UNROLL
    for (int step = 0; step < steps; ++step) {
      ESTOC_UNROLL
      for (int i = 0; i < 2; ++i) {
        arch::Register<T>&low = registers[step][i], &high = registers[step][i + 2];
        if constexpr (bits_of<T> == 16) {
          low = detail::reinterpret_bits<u32>(acc.template pair<T>(i, 4 * step));
          high = detail::reinterpret_bits<u32>(acc.template pair<T>(i, 4 * step + 2));
        } else if constexpr (bits_of<T> == 8) {
          low = four_bytes(acc.template pair<T>(i, 8 * step), acc.template pair<T>(i, 8 * step + 2));
          high = four_bytes(acc.template pair<T>(i, 8 * step + 4), acc.template pair<T>(i, 8 * step + 6));
        } else {
          two_words(low, high, arch::round_to_tf32(float(acc.at(i, 2 * step))).bits,
                    arch::round_to_tf32(float(acc.at(i, 2 * step + 1))).bits);
        }
      }
    }
  }

 private:
  // Of 16 columns, lane q of a row has the pairs q and q + 4, and needs the pairs 2q and 2q + 1.
  ESTOC_DEVICE static u32 four_bytes(detail::Vector<T, 2> left, detail::Vector<T, 2> right) {
    const u32 lane = arch::lane_index(), q = lane % 4, source = lane - q + q % 2 * 2;
    const u32 own = detail::reinterpret_bits<u16>(left) | u32(detail::reinterpret_bits<u16>(right)) << 16;
    const u32 first = arch::shuffle(own, source), second = arch::shuffle(own, source + 1);
    return arch::permute_bytes(first, second, q < 2 ? 0x5410 : 0x7632);
  }

  // Of 8 columns, lane q of a row has 2q and 2q + 1, and needs q and q + 4.
  ESTOC_DEVICE static void two_words(tf32& low, tf32& high, u32 even, u32 odd) {
    const u32 lane = arch::lane_index(), q = lane % 4, source = lane - q + q / 2 + q % 2 * 2;
    const u32 first = arch::shuffle(q < 2 ? even : odd, source), second = arch::shuffle(q < 2 ? odd : even, source ^ 2);
    low.bits = q % 2 == 0 ? first : second;
    high.bits = q % 2 == 0 ? second : first;
  }
};

}  // namespace estoc
