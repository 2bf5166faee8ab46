#pragma once

#include <estoc/arch/instructions.hpp>

namespace estoc {

// One operand's part of a stage: `extent` rows of A (or columns of B) by 128 bytes of K, under the 128-byte swizzle.
// A K-major tile is one box. An MN-major tile is a row of square boxes, each 128 bytes wide.
template <class T, int extent_, arch::Major major_ = arch::Major::k> struct SharedTile {
  using Element = T;
  static constexpr int extent = extent_, depth = 128 / sizeof(T), bytes = 128 * extent;
  static constexpr arch::Major major = major_;
  static constexpr arch::Swizzle swizzle = arch::Swizzle::bytes128;
  static_assert(extent % (major == arch::Major::k ? 8 : depth) == 0);

  arch::SharedAddress base;  // a multiple of 1024

  // Before the swizzle: where TMA boxes and wgmma descriptors start.
  ESTOC_DEVICE static constexpr u32 offset(u32 mn, u32 k) {
    if constexpr (major == arch::Major::k) return mn * 128 + k * sizeof(T);
    return (mn / depth * depth + k) * 128 + mn % depth * sizeof(T);
  }

  ESTOC_DEVICE arch::SharedAddress address(u32 mn, u32 k) const {
    return base + arch::swizzled(offset(mn, k), swizzle);
  }

  ESTOC_DEVICE u64 descriptor(u32 mn, u32 k) const {
    const u64 origin = arch::matrix_descriptor(base, major == arch::Major::k ? 16 : depth * 128, 1024, swizzle);
    // Adding within the low word keeps the high word a constant.
    return (origin & ~0xffffffffULL) | (u32(origin) + offset(mn, k) / 16);
  }
};

}  // namespace estoc
