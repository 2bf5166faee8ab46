// A schedule yields Work through next(work). Before the epilogue, complete(sums, work) adds what other blocks have
// summed of the same tile, and says whether this one is to write it.
#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/core/config.hpp>
#include <estoc/operand/work.hpp>
#include <estoc/scheduler/tile_order.hpp>

namespace estoc::detail {

// What a schedule knows of its kernel. The tile's columns are those of the result.
struct Tiling {
  TileShape tile;
  ClusterShape cluster;  // zeros if each launch has its own
  bool stride_phases = false;
};

// A kernel's one batch of products. Main loops ask their schedule, which holds this, for what belongs to the work.
template <class Arguments, class Epilogue_> struct OneProblem {
  using Epilogue = Epilogue_;
  const Arguments& arguments;
  const Epilogue& epilogue;
};

template <class Problem> class SchedulerBase {
 public:
  using Epilogue = typename Problem::Epilogue;

  ESTOC_DEVICE explicit SchedulerBase(const Problem& problem) : problem_(problem) {}

  [[nodiscard]] ESTOC_DEVICE const auto& arguments() const { return problem_.arguments; }
  [[nodiscard]] ESTOC_DEVICE const Epilogue& epilogue() const { return problem_.epilogue; }
  template <class Sums> ESTOC_DEVICE bool complete(Sums& /*sums*/, const Work& /*work*/) const { return true; }

 private:
  const Problem& problem_;
};

struct ClusterPosition : ClusterLog2 {
  [[nodiscard]] ESTOC_DEVICE u32 rank() const { return blockIdx.x & (blocks() - 1); }
  [[nodiscard]] ESTOC_DEVICE u32 row() const { return blockIdx.x & ((1U << m) - 1); }
  [[nodiscard]] ESTOC_DEVICE u32 column() const { return rank() >> m; }
  // Persistent clusters take every so many units.
  [[nodiscard]] ESTOC_DEVICE u32 first_unit() const { return blockIdx.x >> (m + n); }
  [[nodiscard]] ESTOC_DEVICE u32 unit_step() const { return gridDim.x >> (m + n); }
};

template <Tiling tiling, class Arguments> ESTOC_DEVICE ClusterPosition cluster_position(const Arguments& arguments) {
  return {tiling.cluster.m == 0 ? arguments.order.cluster : ClusterLog2(tiling.cluster.m, tiling.cluster.n)};
}

// This block's part of a cluster's unit.
template <Tiling tiling, class Arguments> ESTOC_DEVICE Work work_of(const Unit& unit, const Arguments& arguments) {
  constexpr TileShape tile = tiling.tile;
  const ClusterPosition place = cluster_position<tiling>(arguments);
  return {.problem = unit.problem,
          .output = unit.output,
          .row = int((unit.row << place.m) + place.row()) * tile.m,
          .column = int((unit.column << place.n) + place.column()) * tile.n,
          .rows = arguments.d.rows,
          .columns = arguments.d.columns,
          .k = unit.k_begin * tile.k,
          .steps = unit.k_end - unit.k_begin,
          .k_first = unit.k_begin * tile.k,
          .k_end = lesser(unit.k_end * tile.k, arguments.a.columns)};
}

}  // namespace estoc::detail
