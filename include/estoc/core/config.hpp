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

// The kernel's main loop.
enum class Schedule {
  automatic,
  cooperative,  // Hopper: the consumer warpgroups split the rows of one tile
  pingpong,     // Hopper: two consumers take a tile each, so one's epilogue hides behind the other's main loop
  multistage,   // any GPU: every warp both loads and multiplies
  gemv,         // any GPU: no shared-memory tiles, for a product that reads its large operand once
  depthwise,    // any GPU: the same, for a convolution whose groups have one channel and one filter each
};

// How the warps of a block share its tile. Warps along K each multiply a part of every stage.
struct WarpCount {
  int m = 0, n = 0, k = 0;
  bool operator==(const WarpCount&) const = default;
};

enum class Cores { automatic, simt, tensor };

// How the slices of a split K are added, always in the same order and before the epilogue.
enum class Reduction {
  automatic,
  parallel,  // each writes its partial sums to the workspace, and a second kernel adds them
  serial,    // one after another, under a lock, into one set of partial sums; multistage only
  cluster,   // up to 8, as the blocks of a cluster, through shared memory; cooperative only
  stream_k,  // in place of `split_k`: the last wave's tiles are split along K, so that no block is idle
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

// The extent that a grouped product's offsets divide into groups.
enum class Ragged { none, m, k };

inline constexpr int scale_block = 128;  // the elements of K that share a block scale

}  // namespace detail

// spec/fields.hpp lists the fields by name, for whatever stores or binds a Config.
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

// Each gives "" for a value that is no enumerator.
ESTOC_HOST_DEVICE constexpr const char* name_of(Schedule schedule) {
  switch (schedule) {
    case Schedule::automatic: return "automatic";
    case Schedule::cooperative: return "cooperative";
    case Schedule::pingpong: return "pingpong";
    case Schedule::multistage: return "multistage";
    case Schedule::gemv: return "gemv";
    case Schedule::depthwise: return "depthwise";
  }
  return "";
}

ESTOC_HOST_DEVICE constexpr const char* name_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::automatic: return "automatic";
    case Reduction::parallel: return "parallel";
    case Reduction::serial: return "serial";
    case Reduction::cluster: return "cluster";
    case Reduction::stream_k: return "stream_k";
  }
  return "";
}

ESTOC_HOST_DEVICE constexpr const char* name_of(Cores cores) {
  switch (cores) {
    case Cores::automatic: return "automatic";
    case Cores::simt: return "simt";
    case Cores::tensor: return "tensor";
  }
  return "";
}

ESTOC_HOST_DEVICE constexpr const char* name_of(Addressing addressing) {
  switch (addressing) {
    case Addressing::automatic: return "automatic";
    case Addressing::analytic: return "analytic";
    case Addressing::optimized: return "optimized";
    case Addressing::few_channels: return "few_channels";
    case Addressing::fixed_channels: return "fixed_channels";
  }
  return "";
}

ESTOC_HOST_DEVICE constexpr const char* name_of(ConvPass pass) {
  switch (pass) {
    case ConvPass::fprop: return "fprop";
    case ConvPass::dgrad: return "dgrad";
    case ConvPass::wgrad: return "wgrad";
  }
  return "";
}

ESTOC_HOST_DEVICE constexpr const char* name_of(Math math) {
  switch (math) {
    case Math::exact: return "exact";
    case Math::tf32: return "tf32";
    case Math::tf32x3: return "tf32x3";
    case Math::fp8_fast: return "fp8_fast";
  }
  return "";
}

}  // namespace estoc
