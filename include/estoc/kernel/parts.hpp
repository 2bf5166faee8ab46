// What the two tiled families share in turning a KernelSpec into the parts of their main loops.
#pragma once

#include <estoc/kernel/main_kernel.hpp>
#include <estoc/scheduler/grouped.hpp>
#include <estoc/scheduler/persistent.hpp>
#include <estoc/scheduler/split_k.hpp>
#include <estoc/scheduler/stream_k.hpp>
#include <estoc/scheduler/stride_phases.hpp>

namespace estoc::detail {

template <KernelSpec spec>
using ArgumentsOf =
    Conditional<spec.conv.exists, ConvArguments, Conditional<spec.symmetric, SymmetricArguments, GemmArguments>>;

// For a function that picks a type.
template <class T> struct TypeTag {
  using Type = T;
};

// What a family's layout adds to the spec for its scheduler.
struct SchedulerLayout {
  int tile_warps;   // that hold one tile's accumulators
  int k_alignment;  // of where a load can start
  ClusterReduceBuffer reduce_buffer{};
};

// `Parameters` is a KernelParameters, or a GemmList for the list scheduler.
template <KernelSpec spec, SchedulerLayout layout, class Parameters> ESTOC_DEVICE auto pick_scheduler() {
  using enum SchedulerKind;
  constexpr Tiling tiling{{spec.result_rows(), spec.result_columns(), spec.tile.k}, spec.cluster, spec.conv};
  if constexpr (spec.scheduler == persistent)
    return TypeTag<PersistentScheduler<tiling, Parameters>>{};
  else if constexpr (spec.scheduler == serial_split_k)
    return TypeTag<SerialSplitKScheduler<tiling, Parameters>>{};
  else if constexpr (spec.scheduler == cluster_split_k)
    return TypeTag<ClusterSplitKScheduler<tiling, layout.reduce_buffer, Parameters>>{};
  else if constexpr (spec.scheduler == stream_k)
    return TypeTag<StreamKScheduler<tiling, layout.tile_warps, Parameters>>{};
  else if constexpr (spec.has_grouped_tiles())
    return TypeTag<GroupedMScheduler<tiling, spec.scheduler == grouped_n, Parameters>>{};
  else if constexpr (spec.scheduler == grouped_k)
    return TypeTag<GroupedKScheduler<tiling, layout.k_alignment, Parameters>>{};
  else if constexpr (spec.scheduler == list)
    return TypeTag<ListScheduler<tiling, Parameters>>{};
}

template <KernelSpec spec, SchedulerLayout layout, class Parameters>
using SchedulerFor = typename decltype(pick_scheduler<spec, layout, Parameters>())::Type;

}  // namespace estoc::detail
