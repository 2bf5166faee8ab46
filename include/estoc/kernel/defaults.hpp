// Host only: the fields of a config that follow from its schedule, its tile's M and N, and the types.
#pragma once

#include <estoc/kernel/geometry.hpp>

namespace estoc::detail {

constexpr void fill(int& field, int value) { field = field != 0 ? field : value; }

// Beside the sums: for a second set of them, or for windows that are copied in many small pieces.
constexpr bool needs_spare_registers(const KernelSpec& spec) {
  const bool small_copies = spec.inputs.bytes() >= 4 || spec.config.alignment * spec.inputs.bytes() < 16;
  return spec.inputs.math == Math::tf32x3 || is_promoted(spec, uses_simt(spec)) ||
         (spec.variant.conv.on && small_copies);
}

// At least one warp for each of a multiprocessor's four schedulers, and more until the sums fit their registers.
constexpr WarpCount default_warps(const KernelSpec& spec) {
  const TileShape tile = spec.config.tile, given = spec.config.instruction;
  const int lanes = lanes_of(spec.target), most_registers = needs_spare_registers(spec) ? 64 : 128;
  const TileShape least =
      given.m > 0 && given.n > 0 ? given : TileShape{16, is_amd(spec.target) || spec.variant.gated ? 16 : 8};
  WarpCount warps{1, 1, 1};
  const double registers = double(tile.m) * tile.n * size_of(spec.inputs.sum()) / 4 / lanes;
  for (int count = 1; count < 16 && (count < 4 || registers > most_registers * count); count *= 2) {
    const int rows = tile.m / warps.m, columns = tile.n / warps.n;
    const bool down = rows % (2LL * least.m) == 0, across = columns % (2LL * least.n) == 0;
    if (!down && !across) break;
    (down && (!across || rows > columns) ? warps.m : warps.n) *= 2;
  }
  return warps;
}

constexpr void complete_multistage(KernelSpec& spec, int shared_limit) {
  Config& config = spec.config;
  const Inputs in = spec.inputs;
  const auto fits = [&](int depth, int stages) {
    return (double(config.tile.m) + config.tile.n) * depth * in.bytes() * stages <= shared_limit;
  };
  const int widest = spec.variant.gated && spec.variant.ragged == Ragged::k ? 1 : in.in_bytes(16);
  fill(config.alignment, power_of_two_in(config.tile.m | config.tile.n | config.tile.k | widest, widest));
  // SIMT stages are shallow, since every step of them is unrolled; more so when each element is a copy of its own.
  // Deep stages of tf32x3 would spill registers.
  const bool simt = uses_simt(spec),
             deep = !simt && in.math != Math::tf32x3 && fits(in.in_bytes(128), config.stages != 0 ? config.stages : 3);
  fill(config.tile.k, simt ? (config.alignment == 1 && in.bytes() >= 4 ? 8 : 16) : in.in_bytes(deep ? 128 : 64));
  const WarpCount warps = default_warps(spec);
  const bool alone = spec.variant.conv.on && warps.m * warps.n > 4;  // on its multiprocessor
  fill(config.stages, (config.tile.k <= 8 || alone) && fits(config.tile.k, 4) ? 4 : fits(config.tile.k, 3) ? 3 : 2);
  fill(config.warps.m, warps.m);
  fill(config.warps.n, warps.n);
  fill(config.warps.k, 1);
}

// The tile is one thread's: a few outputs, and enough of K that several loads are in flight.
constexpr void complete_gemv(KernelSpec& spec, bool streams_a) {
  Config& config = spec.config;
  const bool along_k = (streams_a ? spec.a_major() : spec.b_major()) == arch::Major::k;
  fill(config.alignment, 1);
  fill(streams_a ? config.tile.m : config.tile.n, along_k ? 4 : greater(config.alignment, 2));
  fill(streams_a ? config.tile.n : config.tile.m, 1);
  fill(config.tile.k, along_k ? greater(config.alignment, 4) : 8);
}

// Leaves `cores` and `instruction` as they are, so that each target of one build can choose its own.
constexpr KernelSpec completed(KernelSpec spec, int shared_limit) {
  Config& config = spec.config;
  fill(config.cluster.m, 1);
  fill(config.cluster.n, 1);
  fill(config.split_k, 1);
  if (config.reduction == Reduction::automatic) config.reduction = Reduction::parallel;
  if (spec.uses_wgmma()) fill(config.tile.k, spec.inputs.in_bytes(128));
  if (config.schedule == Schedule::multistage) complete_multistage(spec, shared_limit);
  if (config.schedule == Schedule::gemv) complete_gemv(spec, config.tile.m > 1 || config.tile.n == 1);
  return spec;
}

}  // namespace estoc::detail
