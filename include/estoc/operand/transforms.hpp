// What can happen to wgmma's A between shared memory and the tensor cores. A transform has:
//
//   a constructor               from the warp's index among those of the tile
//   Fragment                    one wgmma's A in this thread's registers; arch::wgmma and wgmma_pin must take it
//   load(fragments, tile, k)    fills those of two consecutive wgmmas along K, for each 64 rows of the warpgroup
//
// wgmma takes only A from registers, so the rules swap A and B where the caller's B needs a transform.
#pragma once

#include <estoc/spec/operand_spec.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc::detail {

// wgmma reads tf32 from shared memory only K-major, so an MN-major A is transposed through registers.
class TransposeTf32 {
 public:
  using Fragment = tf32[4];

  ESTOC_DEVICE explicit TransposeTf32(u32 warp) : row_(warp % 4 * 16 + lane_ / 4) {}

  template <int count, class Tile> ESTOC_DEVICE void load(Fragment (&fragments)[count], Tile tile, int first_k) const {
    ESTOC_UNROLL
    for (int i = 0; i < 2 * count; ++i) {
      const int row_offset = i / 4 * 64 + i % 2 * 8, k = first_k + i / 2 % 2 * 8;
      const u32 one = arch::load_shared<u32>(tile.address(row_, first_, row_offset, k)),
                other = arch::load_shared<u32>(tile.address(row_, first_ ^ 4, row_offset, k));
      fragments[i / 2][i % 2] = reinterpret_bits<tf32>(odd_ ? other : one);
      fragments[i / 2][i % 2 + 2] = reinterpret_bits<tf32>(odd_ ? one : other);
    }
  }

 private:
  u32 lane_ = arch::lane_index(), row_;
  bool odd_ = lane_ % 2 != 0;  // these lanes load their two columns in the other order, which avoids bank conflicts
  u32 first_ = lane_ % 4 + (odd_ ? 4 : 0);
};

template <OperandTransform> struct TransformFor;
template <> struct TransformFor<OperandTransform::none> {
  using Type = NoTransform;
};
template <> struct TransformFor<OperandTransform::transpose> {
  using Type = TransposeTf32;
};

}  // namespace estoc::detail
