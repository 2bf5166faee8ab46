// How the warps of the multistage kernel share a tile, and what they multiply with. Plain C++, for the host too.
#pragma once

#include <estoc/kernel/spec.hpp>
#include <estoc/tile/instruction_shape.hpp>
#include <estoc/tile/lane_map.hpp>

namespace estoc::detail {

// How an operand lies in shared memory.
struct StageLayout {
  arch::Major major;
  int granule;
};

struct WarpLayout {
  WarpCount count;
  TileShape tile;  // of one warp
  bool simt;
  TileShape instruction;
  LaneMap lanes;  // SIMT only
  int step;       // of K in one fragment
  StageLayout a, b;
};

ESTOC_HOST_DEVICE constexpr TileShape tensor_instruction(const KernelSpec& spec, TileShape warp_tile) {
  const Inputs in = spec.inputs;
  return best_instruction(spec.target, in.multiplied(in.a), in.multiplied(in.b), in.sum(), warp_tile);
}

ESTOC_HOST_DEVICE constexpr bool uses_simt(const KernelSpec& spec) {
  const Config& config = spec.config;
  if (config.cores != Cores::automatic) return config.cores == Cores::simt;
  return config.instruction == TileShape{} && tensor_instruction(spec, {}).m == 0;
}

// The grid that gives each lane the squarest block, since that needs the fewest loads. With no grid that divides the
// warp's tile, the lanes number zero.
ESTOC_HOST_DEVICE constexpr TileShape simt_lanes(TileShape warp_tile, int lanes) {
  TileShape best{};
  for (int down = 1; down <= lanes; down *= 2) {
    const int across = lanes / down;
    if (warp_tile.m % down != 0 || warp_tile.n % across != 0) continue;
    if (best.m == 0 || warp_tile.m / down + warp_tile.n / across < warp_tile.m / best.m + warp_tile.n / best.n)
      best = {down, across};
  }
  return best;
}

ESTOC_HOST_DEVICE constexpr void lay_out_simt(WarpLayout& warps, const KernelSpec& spec) {
  const Inputs in = spec.inputs;
  const TileShape grid = simt_lanes(warps.tile, lanes_of(spec.target));
  if (grid.m == 0) return;
  // With K slowest, one load brings several rows and a fragment is only one step deep. A copy can turn an operand that
  // way as it goes, element by element, if the elements are wide enough for cp.async.
  const auto layout = [&](arch::Major source) {
    const bool turn = source == arch::Major::k && in.bytes() >= 4 && spec.config.alignment == 1;
    return StageLayout{turn ? arch::Major::mn : source, source == arch::Major::k ? 16 : 128};
  };
  warps.a = layout(spec.a_major());
  warps.b = layout(spec.b_major());
  const auto run = [&](StageLayout operand, int own) {
    return operand.major == arch::Major::mn ? power_of_two_in(own, in.in_bytes(16)) : 1;
  };
  warps.lanes = lane_grid(grid.m, grid.n, run(warps.a, warps.tile.m / grid.m), run(warps.b, warps.tile.n / grid.n));
  const int packed = power_of_two_in(warps.tile.k, greater(in.in_bytes(4), 1));
  warps.instruction = {warps.lanes.rows.period(), warps.lanes.columns.period(), packed};
  const bool any_k_major = warps.a.major == arch::Major::k || warps.b.major == arch::Major::k;
  warps.step = any_k_major ? power_of_two_in(warps.tile.k, in.in_bytes(8)) : packed;
}

ESTOC_HOST_DEVICE constexpr void lay_out_tensor_cores(WarpLayout& warps, const KernelSpec& spec) {
  const TileShape given = spec.config.instruction;
  warps.instruction = given != TileShape{} ? given : tensor_instruction(spec, warps.tile);
  warps.step = warps.instruction.k;
  // Where ldmatrix cannot serve, the lanes of one load read 32 bytes from each of four lines.
  const auto layout = [&](arch::Major source) {
    return StageLayout{source, spec.inputs.bytes() >= (source == arch::Major::k ? 8 : 4) ? 32 : 16};
  };
  warps.a = layout(spec.a_major());
  warps.b = layout(spec.b_major());
}

// For a spec whose tile and warps are set. The instruction is all zeros if none fits.
ESTOC_HOST_DEVICE constexpr WarpLayout warp_layout_of(const KernelSpec& spec) {
  const TileShape tile = spec.config.tile;
  WarpLayout warps{};
  warps.count = spec.config.warps;
  warps.tile = {tile.m / warps.count.m, tile.n / warps.count.n, tile.k / warps.count.k};
  warps.simt = uses_simt(spec);
  if (warps.simt)
    lay_out_simt(warps, spec);
  else
    lay_out_tensor_cores(warps, spec);
  return warps;
}

}  // namespace estoc::detail
