// Host only: the one place that decides a call's sequence of launches.
#pragma once

#include <estoc/launch/conv_workspace.hpp>
#include <estoc/launch/gemm_workspace.hpp>
#include <estoc/launch/quantize_layout.hpp>
#include <estoc/launch/sink_workspace.hpp>

namespace estoc::detail {

// For the partial sums that blocks of the main kernel hand to each other.
inline void size_fixup_workspace(LaunchPlan& plan) {
  const TiledGemm& tiled = plan.tiled;
  const i64 tile_bytes = i64(tiled.config.tile.m) * tiled.config.tile.n * size_of(tiled.traits.accumulator());
  constexpr i64 counter_bytes = sizeof(u32);
  if (plan.kernel.scheduler == SchedulerKind::serial_split_k) {  // a lock for each tile, and the counter of work units
    plan.fixup_tiles.bytes = i64(tiled.tiles()) * tile_bytes * tiled.config.warps.k;
    plan.fixup_counters.bytes = (i64(tiled.tiles()) + 1) * counter_bytes;
  } else if (const StreamKPartition& shared = plan.work.stream_k; shared.partial_tiles() != 0) {
    plan.fixup_tiles.bytes = shared.partial_tiles() * tile_bytes * tiled.cluster_blocks();
    // Each warp of a tile counts the blocks that have arrived, and those that have written.
    plan.fixup_counters.bytes = 2 * counter_bytes * shared.tiles * tiled.cluster_blocks() * plan.block.tile_warps;
  }
}

// What L2 cannot hold anyway reaches memory faster if it is evicted at once.
inline arch::L2Hint result_hint(const ProblemSignature& signature, const KernelSpec& kernel,
                                const DeviceLimits& limits) {
  const auto& [m, n, k, batches] = signature.extents;
  const double bytes =
      double(batches.total()) * double(m) * double(kernel.d.takes_two_columns() ? n / 2 : n) * size_of(kernel.d.type);
  return 25 * bytes > 24 * double(limits.l2_bytes) ? arch::L2Hint::evict_first : arch::L2Hint::normal;
}

// Whether the last of a convolution's merged groups may end inside a vector of an epilogue's source.
inline bool ends_inside_vector(const TiledGemm& tiled) {
  return tiled.traits.conv.merges_groups && tiled.conv->shape.groups * tiled.conv->shape.result_channels() % 8 != 0;
}

// The kernels that finish what the epilogue has left in the workspace.
inline void add_sinks(LaunchPlan& plan, const ProblemSignature& signature) {
  if (!signature.sinks.each.empty()) plan.workspace_bytes = round_up(plan.workspace_bytes, 256LL);
  for (const SinkInfo& sink : signature.sinks.each) {
    PartialsLayout& layout = plan.partials.emplace_back();
    if (is_reduction(sink.kind)) layout = partials_layout(signature, sink, plan);
    if (sink.kind == SinkKind::quantize && plan.partial_sums) {
      layout = unquantized_layout(plan);
      const i64 blocks = plan.tiled.result_batches().total() * layout.rows * ceil_div<i64>(layout.columns, scale_block);
      plan.launches.push_back(
          {KernelKind::quantize_rows, quantize_shape(blocks, scale_block), {}, int(plan.partials.size()) - 1});
    }
    plan.reserve(layout.values);
    plan.reserve(layout.slices);
  }
  for (int pass = 0; pass < 2; ++pass) {
    u32 blocks = 0;
    for (const PartialsLayout& layout : plan.partials) blocks += layout.blocks(pass);
    const LaunchShape shape{.grid = {blocks},
                            .block = {utility_threads},
                            .shared_bytes = utility_threads * sizeof(double),
                            .dependent = true};
    if (blocks != 0) plan.launches.push_back({KernelKind::reduce_partials, shape, {}, pass});
  }
}

// For a TiledGemm that has no refusal. Throws an ArgumentError if a grid would be too large.
inline LaunchPlan plan_launches(const ProblemSignature& signature, const TiledGemm& tiled, const DeviceLimits& limits) {
  if (tiled.kernel_k > max_gpu_extent)
    raise<ArgumentError>("K is ", tiled.extents.k, ", but with math tf32x3 it must not pass ", max_gpu_extent / 3,
                         "; split the product");
  const KernelSpec kernel = kernel_spec(tiled.traits, tiled.config);
  return with_rules(kernel.family, [&]<class Rules>(Rules) {
    const int slices = Rules::slices(tiled);
    const bool reduces = slices == 0 || writes_partial_sums(tiled.traits, tiled.config);
    const auto store_box = [&](Layout layout) {
      return Rules::store_box(kernel, {SinkKind::store, 0, kernel.d.type, layout, kernel.d.aligned});
    };
    LaunchPlan plan{.tiled = tiled,
                    .kernel = kernel,
                    .block = Rules::resources(kernel),
                    .multiprocessors = limits.multiprocessors,
                    .slices = slices,
                    .loads_by_tma = Rules::loads_by_tma,
                    .store_box = kernel.d.sinks.replace_d ? std::nullopt : store_box(kernel.d.layout),
                    .mirror_box = kernel.symmetric ? store_box(transposed(kernel.d.layout)) : std::nullopt,
                    .best_source_access =
                        reduces || ends_inside_vector(tiled) ? Varies::both_ways : Rules::best_source_access(kernel),
                    .epilogue_sees_matrices = tiled.conv && !reduces && Rules::writes_matrices,
                    .result_hint = result_hint(signature, kernel, limits)};
    const auto add_utility = [&](KernelKind kind, u32 blocks, const RowGrid& grid = {}, int operand = 0) {
      plan.launches.push_back({kind, utility_shape(blocks, limits.multiprocessors), grid, operand});
    };

    if (signature.clears_rest) add_utility(KernelKind::clear_rest, limits.multiprocessors);

    if (const std::optional<GatheredScales>& scales = signature.gathered_scales) {
      OperandCopy& copy =
          plan.copies[2].emplace(repacked_copy({.element_bytes = scales->element_bytes, .gathered = Axis::rows}, {1, 1},
                                               tiled.extents.m, scales->columns, Layout::row_major, {}));
      plan.reserve(copy.range);
      add_utility(copy.kind, copy.grid.blocks, copy.grid, 2);
    }
    for (int operand = 0; operand < 2 && tiled.kernel_k != 0; ++operand) {
      std::optional<OperandCopy>& copy = plan.copies[operand];
      copy = tiled.conv ? conv_operand_copy(signature, plan, operand) : gemm_operand_copy(signature, plan, operand);
      if (!tiled.conv) plan.operand_hints[operand] = gemm_operand_hint(signature, plan, operand);
      if (!copy) continue;
      plan.reserve(copy->range);
      add_utility(copy->kind, copy->grid.blocks, copy->grid, operand);
    }

    if (reduces) {
      // Slices that are added within the main kernel leave one set of partial sums.
      const int left = tiled.config.reduction == Reduction::parallel ? slices : std::min(slices, 1);
      PartialSums& sums = plan.partial_sums.emplace(tiled.conv ? conv_partial_sums(signature, plan, left)
                                                               : gemm_partial_sums(plan, left));
      sums.range.bytes = left * sums.rows * sums.pitch * size_of(kernel.accumulator());
      plan.reserve(sums.range);
    }

    if (slices != 0) {
      plan.work = Rules::distribute(tiled, kernel, limits);
      size_fixup_workspace(plan);
      plan.reserve(plan.fixup_tiles);
      plan.reserve(plan.fixup_counters);
      if (const i64 words = plan.fixup_counters.bytes / i64(sizeof(u32)); words != 0) {
        const RowGrid grid = row_grid(1, 1, words);
        add_utility(KernelKind::clear, grid.blocks, grid);
      }
      plan.launches.push_back({KernelKind::main, Rules::launch_shape(kernel, plan.work, limits)});
    }

    if (reduces) add_utility(KernelKind::splitk_reduce, plan.partial_sums->grid.blocks, plan.partial_sums->grid);
    add_sinks(plan, signature);
    return plan;
  });
}

}  // namespace estoc::detail
