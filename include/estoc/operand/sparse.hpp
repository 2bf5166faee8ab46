// How each main loop reads a 2:4 sparse weight from its PackedTile.
#pragma once

#include <estoc/operand/packed_loaders.hpp>
#include <estoc/tile/lane_map.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc::detail {

// A PackedTile, and a row in it.
template <class Tile> struct PackedRow {
  Tile tile;
  u32 row;
};

// For any tile of the operand, SwiGLU's included.
template <class Tile> ESTOC_DEVICE auto packed_row(Tile tile, u32 row) {
  if constexpr (requires { tile.half(row); })
    return packed_row(tile.half(row), Tile::row_in_half(row));
  else
    return PackedRow<Tile>{tile, row};
}

// Hopper's transform. wgmma reads the kept values from shared memory, and only the metadata passes through registers.
// A warpgroup has `m_tiles` times 64 rows, and one `load` serves `loaded_tiles` of them.
template <Packing packing, class Tile, int m_tiles, int loaded_tiles, int instructions_> class SparseMetadata {
 public:
  static constexpr bool is_sparse = true;
  static constexpr int instructions = instructions_;
  using Fragments = SparseFragment[loaded_tiles * instructions];

  ESTOC_DEVICE SparseMetadata(Tile tile, u32 warp) : tile_(tile), warp_(warp) {}

  ESTOC_DEVICE void load(Fragments& fragments, int first_k, int first_tile = 0) const {
    // With 16-bit values, the first two lanes of each four give an instruction's metadata.
    constexpr u32 instruction_k = 512 / packing.code_bits(), lane_mask = instruction_k == packed_k ? 31 : 29;
    ESTOC_UNROLL
    for (int i = 0; i < loaded_tiles * instructions; ++i) {
      const u32 k = first_k + i % instructions * instruction_k;
      const auto [tile, row] = packed_row(tile_, (warp_ / 4 * m_tiles + first_tile + i / instructions) * 64);
      const u32 word = (arch::lane_index() & lane_mask) + k % packed_k / 16;
      fragments[i] = {arch::matrix_descriptor(tile.codes(row, k) + packing.kept_offset(0, k), 128,
                                              8 * packing.row_bytes(), arch::Swizzle::none),
                      arch::load_shared<u32>(tile.scale_block(row + warp_ % 4 * 16, k) + 4 * word) ^ first_two_kept};
    }
  }

 private:
  Tile tile_;
  u32 warp_;
};

// A Fragment of the warp layer, into which the zeros are put back as it is loaded.
template <Packing packing, class Fragment> struct ExpandedFragment : Fragment {
  template <class Tile> ESTOC_DEVICE void load(const Tile& whole, u32 first_mn, u32 first_k, u32 step) {
    constexpr LaneAxis mn_axis = Fragment::lane_map.rows, k_axis = Fragment::lane_map.columns;
    constexpr int bits = packing.code_bits();
    using Register = typename Fragment::Register;
    using RegisterBits = Conditional<sizeof(Register) == 4, u32, Conditional<sizeof(Register) == 2, u16, u8>>;
    const u32 lane = arch::lane_index();
    ESTOC_UNROLL
    for (int i = 0; i < Fragment::own_rows; ++i) {
      const auto [tile, row] = packed_row(whole, first_mn + mn_axis.first(lane) + mn_axis.offset(i));
      ESTOC_UNROLL
      for (int r = 0; r < Fragment::row_registers; ++r) {
        const u32 k = first_k + step * Fragment::depth + k_axis.first(lane) + k_axis.offset(r * Fragment::per_register);
        const u32 bit = packing.metadata_bit(row, k);
        const u32 kept =
            arch::load_shared<Conditional<bits == 16, u32, u16>>(tile.codes(0, k) + packing.kept_offset(row, k));
        const u32 metadata = arch::load_shared<u32>(tile.scale_block(row, k) + bit / 32 * 4) >> bit % 32;
        const auto four = with_zeros<Conditional<bits == 16, u64, u32>>(kept, metadata, bits);
        this->registers[i][r] = reinterpret_bits<Register>(RegisterBits(four >> k % 4 * bits));
      }
    }
  }
};

}  // namespace estoc::detail
