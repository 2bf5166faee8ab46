// What can happen to wgmma's A between shared memory and the tensor cores. A transform serves one stage, and has:
//
//   a constructor            from the tile, and the warp's index among those that share it
//   instructions             how many consecutive wgmmas along K one `load` serves
//   Fragments                this thread's A for each of them, for each 64 rows of the warpgroup
//   load(fragments, k)       fills them
//
// wgmma takes only A from registers, so the rules swap A and B where the caller's B needs a transform.
#pragma once

#include <estoc/operand/decoders.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc::detail {

// wgmma reads tf32 from shared memory only K-major, so an MN-major A is transposed through registers.
template <class Tile, int m_tiles> class TransposeTf32 {
 public:
  static constexpr int instructions = 2;
  using Fragments = tf32[m_tiles * instructions][4];

  ESTOC_DEVICE TransposeTf32(Tile tile, u32 warp)
      : tile_{tile.base + Tile::offset(warp / 4 * m_tiles * 64, 0)}, row_(warp % 4 * 16 + lane_ / 4) {}

  ESTOC_DEVICE void load(Fragments& fragments, int first_k) const {
    ESTOC_UNROLL
    for (int i = 0; i < 4 * m_tiles; ++i) {
      const int row_offset = i / 4 * 64 + i % 2 * 8, k = first_k + i / 2 % 2 * 8;
      const u32 one = arch::load_shared<u32>(tile_.address(row_, first_, row_offset, k)),
                other = arch::load_shared<u32>(tile_.address(row_, first_ ^ 4, row_offset, k));
      fragments[i / 2][i % 2] = reinterpret_bits<tf32>(odd_ ? other : one);
      fragments[i / 2][i % 2 + 2] = reinterpret_bits<tf32>(odd_ ? one : other);
    }
  }

 private:
  Tile tile_;
  u32 lane_ = arch::lane_index(), row_;
  bool odd_ = lane_ % 2 != 0;  // these lanes load their two columns in the other order, which avoids bank conflicts
  u32 first_ = lane_ % 4 + (odd_ ? 4 : 0);
};

// A narrow A becomes f16 or bf16. The decoders of a whole stage are made at once, so that their loads overlap.
template <OperandSpec operand, class Tile, int m_tiles, int instructions_> class Decode {
 public:
  static constexpr int instructions = instructions_;
  using Fragments = u32[m_tiles * instructions][4];

  ESTOC_DEVICE Decode(Tile tile, u32 warp) {
    const u32 lane = arch::lane_index(), row = warp / 4 * m_tiles * 64 + warp % 4 * 16 + lane / 4;
    ESTOC_UNROLL
    for (int i = 0; i < blocks * rows; ++i)
      decoders_[i / rows][i % rows] =
          decoder_at<operand>(tile, row + i % rows / 2 * 64 + i % 2 * 8, i / rows * packed_k, lane % 4);
  }

  ESTOC_DEVICE void load(Fragments& fragments, int first_k) const {
    ESTOC_UNROLL
    for (int i = 0; i < 4 * m_tiles * instructions; ++i) {
      const int fragment = i / 4, k = first_k + fragment % instructions * 16 + i % 4 / 2 * 8;
      fragments[fragment][i % 4] = decoders_[k / packed_k][fragment / instructions * 2 + i % 2].pair(k % packed_k / 8);
    }
  }

 private:
  static constexpr int blocks = Tile::depth / packed_k, rows = 2 * m_tiles;

  decltype(decoder_at<operand>(Tile{}, 0, 0, 0)) decoders_[blocks][rows];
};

}  // namespace estoc::detail
