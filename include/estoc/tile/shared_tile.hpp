// Layouts of an operand tile in shared memory: rows of A, or columns of B, by a range of K. Fragments load from any
// type with these members:
//
//   Element, major      the element type, and the dimension that is contiguous in memory
//   piece_bytes         the widest vector access: each aligned group of this many bytes is contiguous and aligned
//   address(mn, k)      where an element starts
//
// A "line" here runs along the contiguous dimension: all K of one row if K-major, and all MN of one k if MN-major.
#pragma once

#include <estoc/arch/instructions.hpp>

namespace estoc {
namespace detail {

// Moves a wgmma descriptor's start address. Adding in the low word alone keeps the high word a constant.
ESTOC_DEVICE u64 advanced(u64 descriptor, u32 bytes) {
  return (descriptor & ~0xffffffffULL) | (u32(descriptor) + bytes / 16);
}

}  // namespace detail

// Not swizzled, with any pitch. `base` and the pitch are multiples of `alignment` bytes.
template <class T, arch::Major major_ = arch::Major::k, int alignment = 16> struct PlainTile {
  using Element = T;
  static constexpr arch::Major major = major_;
  static constexpr int piece_bytes = alignment;

  arch::SharedAddress base;
  u32 pitch;  // in elements

  ESTOC_DEVICE arch::SharedAddress address(u32 mn, u32 k) const {
    return base + (major == arch::Major::k ? mn * pitch + k : k * pitch + mn) * bits_of<T> / 8;
  }
};

// Swizzled, so free of bank conflicts without padding. The lines are cut into boxes up to 128 bytes wide, and in a box
// each line XOR-permutes its chunks of `granule` bytes. With a granule of 16 this is the layout of TMA and wgmma.
template <class T, int extent_, arch::Major major_ = arch::Major::k, int depth_ = 1024 / bits_of<T>, int granule = 16>
struct SharedTile {
  using Element = T;
  static constexpr arch::Major major = major_;
  static constexpr int extent = extent_, depth = depth_;
  static constexpr int lines = major == arch::Major::k ? extent : depth;
  static constexpr int line_length = major == arch::Major::k ? depth : extent;
  static constexpr int line_bytes = line_length * bits_of<T> / 8, bytes = lines * line_bytes;
  static constexpr int box_bytes = detail::power_of_two_in(line_bytes, 128),
                       piece_bytes = detail::lesser(box_bytes, 16);
  static constexpr auto swizzle = arch::Swizzle(box_bytes);
  // After this many lines the permutations repeat.
  static constexpr int period = granule < box_bytes ? 128 / granule : 1;
  static_assert(line_length * bits_of<T> % 32 == 0, "a line of a SharedTile must be a multiple of 4 bytes");
  static_assert(granule >= 16 && (granule & (granule - 1)) == 0);

  arch::SharedAddress base;  // a multiple of 128; for TMA and wgmma, of 1024

  // Before the swizzle: where TMA boxes and wgmma descriptors start.
  ESTOC_DEVICE static constexpr u32 offset(u32 mn, u32 k) { return byte_offset(mn, k, 0); }

  ESTOC_DEVICE arch::SharedAddress address(u32 mn, u32 k) const {
    const u32 line = major == arch::Major::k ? mn : k;
    return base + byte_offset(mn, k, line % period / (128 / box_bytes) * granule);
  }

  // The same as address(mn + mn_offset, k + k_offset). With constant offsets, full periods of the swizzle become an
  // immediate.
  ESTOC_DEVICE arch::SharedAddress address(u32 mn, u32 k, u32 mn_offset, u32 k_offset) const {
    constexpr u32 box_length = 8 * box_bytes / bits_of<T>;
    const u32 rest_mn = mn_offset % (major == arch::Major::k ? period : box_length),
              rest_k = k_offset % (major == arch::Major::k ? box_length : period);
    return address(mn + rest_mn, k + rest_k) + offset(mn_offset - rest_mn, k_offset - rest_k);
  }

  // wgmma's descriptor. `shift` advances its start by that many bytes, which may be some lines into the swizzle
  // pattern.
  ESTOC_DEVICE u64 descriptor(u32 mn, u32 k, u32 shift = 0) const {
    static_assert(granule == 16 && lines % 8 == 0 && box_bytes > 16);
    return detail::advanced(
        arch::matrix_descriptor(base, major == arch::Major::k ? 16 : lines * box_bytes, 8 * box_bytes, swizzle),
        offset(mn, k) + shift);
  }

 private:
  ESTOC_DEVICE static constexpr u32 byte_offset(u32 mn, u32 k, u32 permutation) {
    const u32 line = major == arch::Major::k ? mn : k, position = major == arch::Major::k ? k : mn;
    const u32 byte = bits_of<T> >= 8 ? position * u32(sizeof(T)) : position / (8 / detail::lesser(bits_of<T>, 8));
    if constexpr (line_bytes == box_bytes) return line * box_bytes + (byte ^ permutation);
    return (byte / box_bytes * lines + line) * box_bytes + (byte % box_bytes ^ permutation);
  }
};

namespace detail {

// Zeroes the elements whose K lies outside [first, end). `threads` share the work.
template <class Tile> ESTOC_DEVICE void clear_outside(Tile tile, int first, int end, u32 thread, u32 threads) {
  using T = typename Tile::Element;
  constexpr bool k_major = Tile::major == arch::Major::k;
  constexpr int vector_length = 16 / sizeof(T), vectors = Tile::line_length / vector_length,
                vector_k = k_major ? vector_length : 1;
  ESTOC_NO_UNROLL
  for (u32 i = thread; i < Tile::lines * vectors; i += threads) {
    const int line = i / vectors, position = i % vectors * vector_length, k = k_major ? position : line;
    const arch::SharedAddress at = tile.address(k_major ? line : position, k);
    if (k + vector_k <= first || k >= end) {
      arch::store_shared(at, Vector<u32, 4>{});
    } else if (k < first || k + vector_k > end) {
      ESTOC_NO_UNROLL
      for (int j = 0; j < vector_k; ++j)
        if (k + j < first || k + j >= end) arch::store_shared(at + j * u32(sizeof(T)), T{});
    }
  }
}

template <class Tile>
ESTOC_DEVICE arch::SharedAddress address_from(const Tile& tile, u32 mn, u32 k, u32 mn_offset, u32 k_offset) {
  if constexpr (requires { tile.address(mn, k, mn_offset, k_offset); })
    return tile.address(mn, k, mn_offset, k_offset);
  else
    return tile.address(mn + mn_offset, k + k_offset);
}

}  // namespace detail
}  // namespace estoc
