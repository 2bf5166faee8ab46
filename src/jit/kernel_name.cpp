#include "jit/kernel_name.hpp"

#include <estoc/spec/quantization.hpp>

namespace estoc::detail {
namespace {

char initial(Layout layout) { return layout == Layout::row_major ? 'r' : 'c'; }

std::string sides(const auto& shape) { return text(shape.m, 'x', shape.n, 'x', shape.k); }
std::string sides(StencilAxis axis) { return text(axis.taps, 'x', axis.stride, 'x', axis.dilation); }

std::string stencil_in_name(const StencilSpec& stencil) {
  const auto mark = [](const char* name, int value) { return value != 0 ? text(name, value) : ""; };
  return text(stencil.has_depth ? '_' + sides(stencil.d) : "", '_', sides(stencil.h), '_', sides(stencil.w),
              mark("_xvector", stencil.x_vector), mark("_yvector", stencil.y_vector),
              mark("_phase", stencil.padding_phase));
}

std::string schedule_in_name(const KernelSpec& spec) {
  switch (spec.family) {
    case Family::gemv: return text("gemv_align", spec.alignment);
    case Family::depthwise: return text("depthwise_align", spec.alignment, stencil_in_name(spec.conv.stencil));
    case Family::multistage:
      return text("multistage_", spec.stages, "_warps", sides(spec.warps),
                  spec.cores == Cores::simt ? "_simt" : "_mma" + sides(spec.instruction), "_align", spec.alignment,
                  spec.conv.exists ? text('_', name_of(spec.conv.addressing)) : "");
    case Family::hopper: break;
  }
  const auto [m, n] = spec.cluster;
  return text(m == 0 ? "" : text(spec.swapped ? n : m, 'x', spec.swapped ? m : n, '_'),
              spec.pingpong ? "pingpong_" : "cooperative_", spec.stages);
}

}  // namespace

std::string kernel_name(const KernelSpec& spec) {
  const OperandSpec &a = spec.swapped ? spec.b : spec.a, &b = spec.swapped ? spec.a : spec.b;
  const TileShape tile = spec.swapped ? TileShape{spec.tile.n, spec.tile.m, spec.tile.k} : spec.tile;
  std::string name = text(
      "estoc_", spec.conv.exists ? name_of(spec.conv.pass) : "gemm", '_',
      a.multiplied == a.stored || a.is_decoded() ? name_of(a.stored) : name_of(spec.math),
      b.packing.exists       ? packing_name(b.packing)
      : a.stored != b.stored ? name_of(b.stored)
                             : "",
      '_', name_of(spec.d.type), '_', initial(layout_of(a.major)), initial(transposed(layout_of(b.major))),
      initial(spec.swapped ? transposed(spec.d.layout) : spec.d.layout), '_', sides(tile), '_', schedule_in_name(spec));
  const std::pair<bool, const char*> marks[] = {
      {spec.math == Math::fp8_fast, "_fast"},
      {spec.scheduler == SchedulerKind::serial_split_k, "_serial"},
      {spec.scheduler == SchedulerKind::stream_k, "_streamk"},
      {spec.scheduler == SchedulerKind::cluster_split_k, spec.max_slices > 4 ? "_split8" : "_split4"},
      {spec.conv.rank == 3, "_3d"},
      {spec.conv.stride_phases, "_phases"},
      {spec.conv.reuses_taps, "_reuse"},
      {spec.conv.overlaps_stages, "_overlap"},
      {spec.conv.merges_filter(), "_merged"},
      {spec.conv.result_per_image, "_images"},
      {b.is_compact_complex(), "_complex"},
      {spec.symmetric, "_symmetric"},
      {spec.d.gated, "_gated"},
      {spec.d.interleaved, "_pairs"},
      {spec.d.accumulates, "_reduceadd"},
      {a.gathered() != Axis::none, a.gathered() == Axis::rows ? "_gatherrows" : "_gatherk"},
      {spec.scheduler == SchedulerKind::list, "_list"},
      {spec.has_grouped_tiles(), "_raggedm"},
      {spec.scheduler == SchedulerKind::grouped_k, "_raggedk"},
      {a.scales.exists(), "_scalesa"},
      {a.scales.type != DType::f32, name_of(a.scales.type)},
      {b.scales.exists(), b.scales.width == 1 ? "_scalesb1" : "_scalesb"},
      {b.scales.type != DType::f32, name_of(b.scales.type)},
      {!spec.d.aligned, "_unaligned"}};
  for (const auto& [applies, mark] : marks) name += applies ? mark : "";
  return name;
}

}  // namespace estoc::detail
