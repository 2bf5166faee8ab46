// What the tile schedulers share. kernel/concepts.hpp says what a main loop asks of one.
#pragma once

#include <estoc/arch/instructions.hpp>
#include <estoc/operand/work_tile.hpp>
#include <estoc/scheduler/tile_order.hpp>
#include <estoc/spec/kernel_spec.hpp>

namespace estoc::detail {

// What a tile scheduler knows of its kernel. The tile's columns are those of the result.
struct Tiling {
  TileShape tile;
  ClusterShape cluster;  // zeros if it is a run-time value
  ConvSpec conv{};
};

// For a scheduler whose blocks never exchange accumulators.
template <Tiling tiling_> struct SchedulerDefaults {
  static constexpr Tiling tiling = tiling_;
  static constexpr bool may_be_empty = tiling_.conv.stride_phases;  // some phases have no tap
  static constexpr bool may_cut_stages = false, needs_cluster_sync = false, needs_whole_warp = false;

  ESTOC_DEVICE static void init_barriers(arch::SharedAddress /*shared*/) {}
  ESTOC_DEVICE static bool is_last_tile() { return false; }
  ESTOC_DEVICE static bool fixup(auto& /*accumulators*/, const WorkTile& /*work*/) { return true; }
};

// The parameters of a kernel that computes one batched GEMM.
template <class Arguments, class Epilogue_> struct KernelParameters {
  using Epilogue = Epilogue_;
  const Arguments& arguments;
  const Epilogue& epilogue;
};

template <Tiling tiling, class Parameters> class SchedulerBase : public SchedulerDefaults<tiling> {
 public:
  using Epilogue = typename Parameters::Epilogue;

  ESTOC_DEVICE explicit SchedulerBase(const Parameters& parameters) : parameters_(parameters) {}

  [[nodiscard]] ESTOC_DEVICE const auto& arguments() const { return parameters_.arguments; }
  [[nodiscard]] ESTOC_DEVICE const Epilogue& epilogue() const { return parameters_.epilogue; }

 private:
  const Parameters& parameters_;
};

// This block's position in its cluster.
struct ClusterPosition : ClusterLog2 {
  [[nodiscard]] ESTOC_DEVICE u32 rank() const { return blockIdx.x & (blocks() - 1); }
  [[nodiscard]] ESTOC_DEVICE u32 row() const { return blockIdx.x & ((1U << m) - 1); }
  [[nodiscard]] ESTOC_DEVICE u32 column() const { return rank() >> m; }
  // A persistent cluster takes the work units first_unit(), first_unit() + unit_step(), and so on.
  [[nodiscard]] ESTOC_DEVICE u32 first_unit() const { return blockIdx.x >> (m + n); }
  [[nodiscard]] ESTOC_DEVICE u32 unit_step() const { return gridDim.x >> (m + n); }
};

template <Tiling tiling, class Arguments> ESTOC_DEVICE ClusterPosition cluster_position(const Arguments& arguments) {
  return {tiling.cluster.m == 0 ? arguments.order.cluster : ClusterLog2(tiling.cluster.m, tiling.cluster.n)};
}

// This block's part of a cluster's work unit.
template <Tiling tiling, class Arguments>
ESTOC_DEVICE WorkTile plain_work_of(const WorkUnit& unit, const Arguments& arguments) {
  constexpr TileShape tile = tiling.tile;
  const ClusterPosition position = cluster_position<tiling>(arguments);
  int columns = arguments.d.columns;
  if constexpr (tiling.conv.merges_groups && tiling.conv.pass != ConvPass::wgrad)  // the last may have fewer groups
    columns = lesser(columns, arguments.merged.result_channels - unit.batch * columns);
  return {.batch = unit.batch,
          .output = unit.output,
          .row = int((unit.row << position.m) + position.row()) * tile.m,
          .column = int((unit.column << position.n) + position.column()) * tile.n,
          .rows = arguments.d.rows,
          .columns = columns,
          .k = unit.k_begin * tile.k,
          .steps = unit.k_end - unit.k_begin,
          .k_first = unit.k_begin * tile.k,
          .k_end = lesser(unit.k_end * tile.k, arguments.a.columns)};
}

// scheduler/stride_phases.hpp has another.
template <Tiling tiling, class Arguments>
ESTOC_DEVICE WorkTile work_of(const WorkUnit& unit, const Arguments& arguments) {
  if constexpr (requires { arguments.triangle; }) {
    WorkUnit unfolded = unit;
    const bool is_mirrored = arguments.triangle.unfold(unfolded);
    WorkTile work = plain_work_of<tiling>(unfolded, arguments);
    work.is_mirrored = is_mirrored;
    return work;
  } else {
    return plain_work_of<tiling>(unit, arguments);
  }
}

}  // namespace estoc::detail
