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
  multistage,   // Ampere and later: every warp both loads and multiplies
};

struct Config {
  TileShape tile{};
  ClusterShape cluster{};
  int stages = 0;
  Schedule schedule = Schedule::automatic;
  int split_k = 0;  // slices of K, summed in f32 through a workspace
  bool operator==(const Config&) const = default;
};

ESTOC_HOST_DEVICE constexpr const char* name_of(Schedule schedule) {
  constexpr const char* names[] = {"automatic", "cooperative", "pingpong", "multistage"};
  return names[int(schedule)];
}

}  // namespace estoc
