// The choices that make one kernel differ from another. A field left at zero is chosen for the caller.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc {

// The part of the result that one block computes, and the part of K that one stage holds.
struct TileShape {
  int m = 0, n = 0, k = 0;
  bool operator==(const TileShape&) const = default;
};

// Blocks that fetch operand tiles together: `m` of them share a tile of B, and `n` a tile of A.
struct ClusterShape {
  int m = 0, n = 0;
  bool operator==(const ClusterShape&) const = default;
};

enum class Schedule {
  automatic,
  cooperative,  // Hopper: the consumer warpgroups split the rows of one tile
  pingpong,     // Hopper: two consumers take a tile each, so one's epilogue hides behind the other's main loop
  multistage,   // any GPU: every warp both loads and multiplies
  gemv,         // any GPU: no tiles and no reuse, for a product that only streams one of its operands
  depthwise,    // any GPU: the same, for a convolution whose groups have one channel and one filter each
};

// How the warps of a block share its tile. Those along K each sum a part of every stage.
struct WarpCount {
  int m = 0, n = 0, k = 0;
  bool operator==(const WarpCount&) const = default;
};

enum class Cores { automatic, simt, tensor };

// How the slices of a split K are added, always in the same order and before the epilogue.
enum class Reduction {
  automatic,
  parallel,  // each writes sums of its own, and a second kernel adds them
  serial,    // they take turns to add to one set of sums; multistage only
  cluster,   // up to 8, as the blocks of a cluster, through shared memory; cooperative only
  stream_k,  // in place of `split_k`: the tiles of the last wave are shared out along K, so that no block is idle
};

// Which array of a convolution is computed from the other two: y, the gradient of x, or the gradient of w.
enum class ConvPass { fprop, dgrad, wgrad };

// How the multistage kernel finds a convolution's windows.
enum class Addressing {
  automatic,
  analytic,        // from the indices, for every copy
  optimized,       // from pointers and masks that are made once for a tile; up to 32 taps along each axis
  few_channels,    // the taps follow each other along K with no gaps, so that one stage holds several; not wgrad
  fixed_channels,  // the same where a copy takes all the channels of a tap, which spares a division
};

// How f32 or FP8 inputs may be multiplied. Unlike a Config, this changes the result.
enum class Math { exact, tf32, tf32x3, fp8_fast };

namespace detail {

// Which extent the groups of a grouped product share out.
enum class Ragged { none, m, k };

inline constexpr int scale_block = 128;

}  // namespace detail

struct Config {
  TileShape tile{};
  ClusterShape cluster{};
  int stages = 0;
  Schedule schedule = Schedule::automatic;
  int split_k = 0;  // slices of K, summed through a workspace
  Reduction reduction = Reduction::automatic;
  int swizzle = 0;  // tiles are visited in bands of this many rows of tiles, column by column

  // Setting any of these, or `Cores::simt`, asks for the multistage schedule.
  Cores cores = Cores::automatic;
  WarpCount warps{};
  TileShape instruction{};  // of the tensor cores
  int alignment = 0;        // elements of A or B in one access; an operand that lacks it is repacked
  Addressing addressing = Addressing::automatic;
  bool operator==(const Config&) const = default;
};

ESTOC_HOST_DEVICE constexpr const char* name_of(Schedule schedule) {
  constexpr const char* names[] = {"automatic", "cooperative", "pingpong", "multistage", "gemv", "depthwise"};
  return names[int(schedule)];
}

ESTOC_HOST_DEVICE constexpr const char* name_of(Reduction reduction) {
  constexpr const char* names[] = {"automatic", "parallel", "serial", "cluster", "stream_k"};
  return names[int(reduction)];
}

ESTOC_HOST_DEVICE constexpr const char* name_of(Cores cores) {
  constexpr const char* names[] = {"automatic", "simt", "tensor"};
  return names[int(cores)];
}

ESTOC_HOST_DEVICE constexpr const char* name_of(Addressing addressing) {
  constexpr const char* names[] = {"automatic", "analytic", "optimized", "few_channels", "fixed_channels"};
  return names[int(addressing)];
}

ESTOC_HOST_DEVICE constexpr const char* name_of(ConvPass pass) {
  constexpr const char* names[] = {"fprop", "dgrad", "wgrad"};
  return names[int(pass)];
}

ESTOC_HOST_DEVICE constexpr const char* name_of(Math math) {
  constexpr const char* names[] = {"exact", "tf32", "tf32x3", "fp8_fast"};
  return names[int(math)];
}

}  // namespace estoc
