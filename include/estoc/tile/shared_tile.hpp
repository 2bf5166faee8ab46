// One operand's part of shared memory: rows of A, or columns of B, by a stretch of K. Fragments load from any type with
// these members:
//
//   Element, major      the type, and the dimension along which neighbours in memory lie
//   piece_bytes         each aligned piece of this size along that dimension is contiguous and aligned in memory
//   address(mn, k)      where an element starts
#pragma once

#include <estoc/arch/instructions.hpp>

namespace estoc {
namespace detail {

// Adding within the low word keeps the high word a constant.
ESTOC_DEVICE u64 advanced(u64 descriptor, u32 bytes) {
  return (descriptor & ~0xffffffffULL) | (u32(descriptor) + bytes / 16);
}

}  // namespace detail

// Lines of any pitch. They and `base` start on multiples of `alignment` bytes.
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

// Free of bank conflicts without padding. Lines are cut into boxes up to 128 bytes wide, and in a box each line
// permutes its pieces of `granule` bytes in its own way. With a granule of 16 this is the layout of TMA and wgmma.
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
  ESTOC_DEVICE static constexpr u32 offset(u32 mn, u32 k) { return place(mn, k, 0); }

  ESTOC_DEVICE arch::SharedAddress address(u32 mn, u32 k) const {
    const u32 line = major == arch::Major::k ? mn : k;
    return base + place(mn, k, line % period / (128 / box_bytes) * granule);
  }

  // The same as address(mn + more_mn, k + more_k). With constants for those, whole periods become an immediate offset.
  ESTOC_DEVICE arch::SharedAddress address(u32 mn, u32 k, u32 more_mn, u32 more_k) const {
    constexpr u32 along = 8 * box_bytes / bits_of<T>;
    const u32 rest_mn = more_mn % (major == arch::Major::k ? period : along),
              rest_k = more_k % (major == arch::Major::k ? along : period);
    return address(mn + rest_mn, k + rest_k) + offset(more_mn - rest_mn, more_k - rest_k);
  }

  // `shift` moves its start on by that many bytes, which may be whole lines inside the swizzle's pattern.
  ESTOC_DEVICE u64 descriptor(u32 mn, u32 k, u32 shift = 0) const {
    static_assert(granule == 16 && lines % 8 == 0 && box_bytes > 16);
    return detail::advanced(
        arch::matrix_descriptor(base, major == arch::Major::k ? 16 : lines * box_bytes, 8 * box_bytes, swizzle),
        offset(mn, k) + shift);
  }

 private:
  ESTOC_DEVICE static constexpr u32 place(u32 mn, u32 k, u32 permutation) {
    const u32 line = major == arch::Major::k ? mn : k, along = major == arch::Major::k ? k : mn;
    const u32 byte = bits_of<T> >= 8 ? along * u32(sizeof(T)) : along / (8 / detail::lesser(bits_of<T>, 8));
    if constexpr (line_bytes == box_bytes) return line * box_bytes + (byte ^ permutation);
    return (byte / box_bytes * lines + line) * box_bytes + (byte % box_bytes ^ permutation);
  }
};

namespace detail {

// Makes zeros of what lies outside [first, end) of K. `threads` share the work.
template <class Tile> ESTOC_DEVICE void clear_outside(Tile tile, int first, int end, u32 thread, u32 threads) {
  using T = typename Tile::Element;
  constexpr bool k_major = Tile::major == arch::Major::k;
  constexpr int length = 16 / sizeof(T), pieces = Tile::line_length / length, deep = k_major ? length : 1;
  ESTOC_NO_UNROLL
  for (u32 i = thread; i < Tile::lines * pieces; i += threads) {
    const int line = i / pieces, along = i % pieces * length, k = k_major ? along : line;
    const arch::SharedAddress at = tile.address(k_major ? line : along, k);
    if (k + deep <= first || k >= end) {
      arch::store_shared(at, Vector<u32, 4>{});
    } else if (k < first || k + deep > end) {
      ESTOC_NO_UNROLL
      for (int j = 0; j < deep; ++j)
        if (k + j < first || k + j >= end) arch::store_shared(at + j * u32(sizeof(T)), T{});
    }
  }
}

template <class Tile>
ESTOC_DEVICE arch::SharedAddress address_from(const Tile& tile, u32 mn, u32 k, u32 more_mn, u32 more_k) {
  if constexpr (requires { tile.address(mn, k, more_mn, more_k); })
    return tile.address(mn, k, more_mn, more_k);
  else
    return tile.address(mn + more_mn, k + more_k);
}

}  // namespace detail
}  // namespace estoc
