// How the warps of a multistage kernel share a tile, what they multiply with, and their shared memory: the stages,
// which the writer reuses afterwards. Plain C++, for the host too.
#pragma once

#include <estoc/epilogue/staging_shape.hpp>
#include <estoc/spec/kernel_spec.hpp>
#include <estoc/tile/instruction_shape.hpp>
#include <estoc/tile/lane_map.hpp>

namespace estoc::detail {

// A longer one would leave too few registers for both parts of each fragment.
inline constexpr int complex_instruction_k = 4;

// How an operand lies in shared memory. See SharedTile for the granule.
struct StageLayout {
  arch::Major major;
  int granule;
};

struct WarpLayout {
  WarpCount count;
  TileShape tile;  // of one warp
  bool simt;
  TileShape instruction;  // all zeros if none fits
  LaneMap lanes;          // SIMT only
  int fragment_k;
  StageLayout a, b;
};

struct MultistageLayout {
  WarpLayout warps;
  int threads, tile_warps;
  int accumulator_registers;  // of each thread
  bool promoted;
  bool persistent;  // otherwise a block computes one tile
  int stages, stage_bytes, shared_bytes;
  StagingShape staging;
};

ESTOC_HOST_DEVICE constexpr TileShape tensor_instruction(arch::Target target, MmaTypes types,
                                                         TileShape warp_tile = {}) {
  return best_instruction(target, types.a, types.b, types.accumulator, warp_tile);
}

ESTOC_HOST_DEVICE constexpr bool uses_simt(arch::Target target, MmaTypes types, Cores cores, TileShape instruction) {
  if (cores != Cores::automatic) return cores == Cores::simt;
  return instruction == TileShape{} && tensor_instruction(target, types).m == 0;
}

// On mma.sync, tf32x3 is promoted within each instruction; see FloatsAsTf32.
ESTOC_HOST_DEVICE constexpr bool promotes_stages(DType input, Math math, bool has_scales, bool simt) {
  return has_scales || (needs_promotion(input, math) && !simt && size_of(input) == 1);
}

// The grid of lanes that gives each the squarest block of accumulators, since that needs the fewest loads. All zeros if
// no grid divides the warp's tile.
ESTOC_HOST_DEVICE constexpr TileShape simt_lanes(TileShape warp_tile, int lanes) {
  TileShape best{};
  for (int rows = 1; rows <= lanes; rows *= 2) {
    const int columns = lanes / rows;
    if (warp_tile.m % rows != 0 || warp_tile.n % columns != 0) continue;
    if (best.m == 0 || warp_tile.m / rows + warp_tile.n / columns < warp_tile.m / best.m + warp_tile.n / best.n)
      best = {rows, columns};
  }
  return best;
}

ESTOC_HOST_DEVICE constexpr void lay_out_simt(WarpLayout& warps, const KernelSpec& spec) {
  const TileShape grid = simt_lanes({warps.tile.m, spec.b.stored_rows(warps.tile.n)}, lanes_of(spec.target));
  if (grid.m == 0) return;
  // From an MN-major tile, one load brings several rows and a fragment needs only one k. A K-major operand is
  // transposed as it is copied, if it is copied element by element and those are wide enough for cp.async.
  const auto stage_layout = [&](const OperandSpec& operand) {
    const bool k_major = operand.major == arch::Major::k;
    const bool transposes = k_major && operand.bytes() >= 4 && spec.alignment == 1;
    return StageLayout{transposes ? arch::Major::mn : operand.major, k_major ? 16 : 128};
  };
  warps.a = stage_layout(spec.a);
  warps.b = stage_layout(spec.b);
  const auto adjacent = [&](StageLayout stage, int per_lane) {
    return stage.major == arch::Major::mn ? power_of_two_in(per_lane, spec.a.elements_in(16)) : 1;
  };
  warps.lanes = lane_grid(grid.m, grid.n, adjacent(warps.a, warps.tile.m / grid.m),
                          adjacent(warps.b, spec.b.stored_rows(warps.tile.n) / grid.n));
  const int packed = power_of_two_in(warps.tile.k, greater(spec.a.elements_in(4), 1));
  warps.instruction = {warps.lanes.rows.period(), warps.lanes.columns.period(), packed};
  const bool any_k_major = warps.a.major == arch::Major::k || warps.b.major == arch::Major::k;
  warps.fragment_k = any_k_major ? power_of_two_in(warps.tile.k, spec.a.elements_in(8)) : packed;
  if (spec.b.is_compact_complex()) warps.fragment_k = 2;
}

ESTOC_HOST_DEVICE constexpr void lay_out_tensor_cores(WarpLayout& warps, const KernelSpec& spec) {
  const int parts = spec.b.is_compact_complex() ? 2 : 1;
  const TileShape divided = parts == 1 ? warps.tile : TileShape{warps.tile.m, warps.tile.n / 2, complex_instruction_k};
  warps.instruction =
      spec.instruction != TileShape{} ? spec.instruction : tensor_instruction(spec.target, spec.mma_types(), divided);
  warps.fragment_k = parts * warps.instruction.k;
  // Where ldmatrix cannot serve, the lanes of one load read 32 bytes from each of four rows, or 64 from each of two.
  const auto stage_layout = [&](const OperandSpec& operand) {
    if (parts == 2 && operand.bytes() == 8 && operand.major == arch::Major::k) return StageLayout{operand.major, 64};
    return StageLayout{operand.major, operand.bytes() >= (operand.major == arch::Major::k ? 8 : 4) ? 32 : 16};
  };
  warps.a = stage_layout(spec.a);
  warps.b = stage_layout(spec.b);
}

ESTOC_HOST_DEVICE constexpr WarpLayout warp_layout(const KernelSpec& spec) {
  WarpLayout warps{};
  warps.count = spec.warps;
  warps.tile = {spec.tile.m / spec.warps.m, spec.tile.n / spec.warps.n, spec.tile.k / spec.warps.k};
  warps.simt = uses_simt(spec.target, spec.mma_types(), spec.cores, spec.instruction);
  if (warps.simt)
    lay_out_simt(warps, spec);
  else
    lay_out_tensor_cores(warps, spec);
  return warps;
}

ESTOC_HOST_DEVICE constexpr MultistageLayout multistage_layout(const KernelSpec& spec) {
  const WarpLayout warps = warp_layout(spec);
  const int count = spec.warps.m * spec.warps.n * spec.warps.k, lanes = lanes_of(spec.target);
  const bool promoted = promotes_stages(spec.input(), spec.math, spec.has_scales(), warps.simt);
  const StagingShape staging{.accumulator = spec.accumulator(),
                             .output = spec.d.type,
                             .layout = spec.d.layout,
                             .aligned = spec.d.aligned,
                             .rows = warps.tile.m,
                             .columns = warps.tile.n,
                             .gated = spec.d.gated,
                             .interleaved = spec.d.interleaved,
                             .partners = spec.warps.k,
                             .partner_step = spec.warps.m * spec.warps.n,
                             .scatter = spec.conv.scatter(),
                             .stores_d = !spec.d.sinks.replace_d,
                             .symmetric = spec.symmetric};
  return {.warps = warps,
          .threads = count * lanes,
          .tile_warps = count,
          .accumulator_registers =
              warps.tile.m * warps.tile.n / lanes * size_of(spec.accumulator()) / 4 * (promoted ? 2 : 1),
          .promoted = promoted,
          .persistent = spec.scheduler == SchedulerKind::stream_k,
          .stages = spec.stages,
          .stage_bytes = spec.stage_bytes(),
          .shared_bytes = greater(spec.stages * spec.stage_bytes(), count * staging.bytes()),
          .staging = staging};
}

}  // namespace estoc::detail
