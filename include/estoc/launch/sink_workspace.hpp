// Host only: the workspace of an epilogue's sinks.
#pragma once

#include <estoc/kernel/families.hpp>
#include <estoc/launch/launch_plan.hpp>

namespace estoc::detail {

inline PartialsLayout partials_layout(const ProblemSignature& signature, SinkInfo sink, const LaunchPlan& plan) {
  const TiledGemm& tiled = plan.tiled;
  const SinksInfo& sinks = signature.sinks;
  if (plan.partial_sums) return {sink, sinks.rows, sinks.columns, Axis::none, {1, 1}, sinks.partial_type};
  PartialExtents extents = with_rules(tiled.config, [&](auto rules) { return rules.partial_extents(plan.kernel); });
  if (plan.kernel.swapped) std::swap(extents.rows, extents.columns);
  const Axis axis = axis_to_reduce(sink, tiled.traits.ragged, plan.kernel.swapped);
  if (!tiled.conv) return {sink, sinks.rows, sinks.columns, axis, extents, sinks.partial_type};
  // All the pixels are reduced, as the rows of the implicit GEMM.
  const i64 groups = tiled.extents.batches.total();
  sink.kept_batches = sink.keeps_columns ? groups : 1;
  sink.reduced_batches = groups / sink.kept_batches;
  return {sink, tiled.extents.m, sinks.columns / groups, axis, extents, sinks.partial_type};
}

// Where the main kernel cannot quantize, splitk_reduce leaves dense floats for a kernel that does.
inline PartialsLayout unquantized_layout(const LaunchPlan& plan) {
  const TiledGemm& tiled = plan.tiled;
  PartialsLayout layout;
  layout.rows = tiled.extents.m;
  layout.columns = tiled.result_columns();
  layout.values.bytes =
      round_up<i64>(tiled.result_batches().total() * layout.rows * layout.columns * i64(sizeof(float)), 256);
  return layout;
}

}  // namespace estoc::detail
