// The types that the instructions and their emulation share.
#pragma once

#include <estoc/arch/target.hpp>

namespace estoc::arch {

inline constexpr int warpgroup_size = 128;

// A byte offset in the shared-memory window, as PTX's .shared instructions take it.
using SharedAddress = u32;

// The value is the width of the pattern in bytes; `none` permutes nothing, like a pattern of one 16-byte chunk.
enum class Swizzle { none = 16, bytes32 = 32, bytes64 = 64, bytes128 = 128 };

// Where TMA and wgmma keep the byte that an unswizzled tile would have at `address`.
ESTOC_HOST_DEVICE constexpr SharedAddress swizzled(SharedAddress address, Swizzle swizzle) {
  return address ^ (address >> 7 & (u32(swizzle) / 16 - 1)) << 4;
}

// Which dimension of a wgmma operand is contiguous in shared memory. The values are wgmma's transpose flags.
enum class Major { k = 0, mn = 1 };

// wgmma's description of a tile in shared memory. Offsets are in bytes.
ESTOC_HOST_DEVICE constexpr u64 matrix_descriptor(SharedAddress start, u32 leading_offset, u32 stride_offset,
                                                  Swizzle swizzle) {
  const u64 mode = swizzle == Swizzle::bytes128  ? 1
                   : swizzle == Swizzle::bytes64 ? 2
                   : swizzle == Swizzle::bytes32 ? 3
                                                 : 0;
  return mode << 62 | u64(stride_offset / 16) << 32 | ((start & 0x3ffff) / 16 + (leading_offset / 16 << 16));
}

// TMA's description of a tensor in global memory. Pass it as a `const __grid_constant__` kernel parameter.
struct alignas(64) TensorMap {
  u64 opaque[16];
};

// How long L2 should keep what a TMA load brings. The values are the hardware's.
enum class L2Hint : u64 { normal = 0x1000000000000000, evict_first = 0x12F0000000000000 };

// Makes a map of (C, W, H, N) or (C, W, H, D, N) an im2col map, whose box is {channels, pixels}. `lower` and `upper`
// are the corners of the bounding box, from W on. A load walks from `lower` to the last index plus `upper` in steps of
// `stride`, and wraps from each dimension to the next.
struct Im2colWalk {
  s8 lower[3] = {}, upper[3] = {};
  u8 stride[3] = {};  // 0 for a tiled map

  static constexpr int max_stride = 8;
  // The axes share 16 bits for each corner, which is signed, and for a load's offsets.
  ESTOC_HOST_DEVICE static constexpr int max_offset(int axes) { return (1 << 16 / axes) - 1; }
  ESTOC_HOST_DEVICE static constexpr bool is_corner(i64 corner, int axes) {
    return corner >= -(max_offset(axes) + 1) / 2 && corner <= max_offset(axes) / 2;
  }
};

// What a TensorMap is made from. Dimensions go innermost first.
struct TensorMapSpec {
  const void* data = nullptr;
  int element_bytes = 0;
  int rank = 0;
  u64 extents[5] = {};
  u64 byte_strides[4] = {};  // of every dimension but the innermost, which is contiguous
  u32 box[5] = {};
  Swizzle swizzle = Swizzle::none;
  bool round_to_tf32 = false;  // loads round their floats, which wgmma would otherwise truncate
  bool adds_floats = false;    // for tma_reduce_add
  Im2colWalk im2col{};

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool is_im2col() const { return im2col.stride[0] != 0; }
};

struct Dim3 {
  u32 x = 1, y = 1, z = 1;
};

}  // namespace estoc::arch

namespace estoc::detail {

// arch::pack in software.
template <class T> ESTOC_HOST_DEVICE u32 converted_pair(float low, float high) {
  return convert<T>(low).bits | u32(convert<T>(high).bits) << bits_of<T>;
}

// arch::round_to_tf32 in software.
ESTOC_HOST_DEVICE tf32 round_half_away(float value) {
  const u32 word = reinterpret_bits<u32>(value);
  return reinterpret_bits<tf32>(((word & 0x7fffffff) < 0x7f800000 ? word + 0x1000 : word) & ~0x1fffU);
}

template <class T> inline constexpr bool is_byte = is_same<T, s8> || is_same<T, u8>;

template <class A, class B, class Sum, arch::Major a_major, arch::Major b_major, int n>
ESTOC_HOST_DEVICE void require_wgmma() {
  static_assert(arch::can_multiply(dtype_of<A>, dtype_of<B>) && is_same<Sum, SumOf<A>> &&
                    (bits_of<A> == 8 || bits_of<A> == 16 || is_same<A, tf32>),
                "wgmma multiplies f16, bf16, tf32 or FP8 into floats, or 8-bit integers into ints");
  static_assert(bits_of<A> == 16 || (a_major == arch::Major::k && b_major == arch::Major::k),
                "wgmma takes only 16-bit operands MN-major");
  static_assert(n <= 256 && n % (is_same<Sum, int> && n > 24 ? 16 : 8) == 0,
                "wgmma has up to 256 columns in steps of 8, or for integers in steps of 16 beyond 24");
}

}  // namespace estoc::detail

namespace estoc {

struct LaunchShape {
  arch::Dim3 grid{}, block{};
  u32 cluster = 1;  // consecutive blocks along x
  u32 shared_bytes = 0;
  bool dependent = false;  // may start before the previous kernel ends; see arch::wait_for_previous_kernel
};

}  // namespace estoc
