// estoc::explain: what a call would do, without compiling or launching anything.
#include <iomanip>

#include "api/call.hpp"
#include "api/call_kind.hpp"
#include "api/tuning_file.hpp"
#include "device/cpu/gemm.hpp"

namespace estoc {
namespace detail {
namespace {

void explain_cpu(const Problem& problem, Explanation& explanation) {
  const cpu::Summary summary = cpu::summarize(problem);
  explanation.kernels = {summary.kernel};
  explanation.workspace_bytes = summary.workspace_bytes;
  explanation.text +=
      text("kernel     ", summary.kernel, " on ", summary.threads, summary.threads == 1 ? " thread" : " threads",
           "\nworkspace  ", summary.workspace_bytes, " bytes of packed panels and accumulators");
}

std::string describe_main_kernel(const LaunchPlan& plan) {
  const TiledGemm& tiled = plan.tiled;
  const KernelSpec& kernel = plan.kernel;
  const i64 tiles = tiled.result_batches().total() * tiled.stride_phases() * plan.slices * tiled.cluster_blocks() *
                    tiled.units_per_matrix();
  std::string lines;
  if (kernel.family != Family::depthwise)
    lines += text("work       ", tiles, kernel.family == Family::gemv ? " tiles in blocks of " : " tiles of ",
                  plan.block.threads, " threads and ", plan.block.shared_bytes, " shared bytes on ",
                  plan.multiprocessors, " multiprocessors\n");
  if (kernel.conv.stride_phases) lines += "           each stride phase takes only the taps that reach it\n";
  if (kernel.conv.merges_phases) lines += "           the stride phases run as one\n";
  if (kernel.conv.reuses_taps) lines += "           each load of the image serves three taps\n";
  if (tiled.conv && tiled.conv->merged_groups > 1)
    lines += text("           ", tiled.conv->merged_groups, " groups run as one\n");
  if (kernel.conv.dy_in_place)
    lines += text("           ", kernel.conv.x_in_place ? "dy and x are" : "dy is", " read channels-first, in place\n");
  if (kernel.decodes())
    lines += text("           ", plan.operand_spec(0).is_decoded() ? 'a' : 'b', " is decoded to ",
                  name_of(kernel.input()), " in registers\n");
  if (kernel.is_sparse())
    lines += kernel.family == Family::hopper ? "           the tensor cores skip the zeros of b\n"
                                             : "           the zeros of b are put back in registers\n";
  if (kernel.b.is_compact_complex()) lines += "           b is expanded to its real form in registers\n";
  if (kernel.gathers()) lines += "           a is gathered as it is loaded\n";
  if (kernel.symmetric) lines += "           b is a's transpose, so one triangle is computed and both are stored\n";
  if (kernel.swapped) lines += "           computed as the transposed product\n";
  const auto partial_sums = [&](i64 bytes) {
    return text(" (", bytes, " bytes of ", name_of(kernel.accumulator()), " partial sums)\n");
  };
  if (const StreamKPartition& shared = plan.work.stream_k; shared.partial_tiles() != 0)
    lines += text("stream-K   ", shared.workers.value * tiled.cluster_blocks(), " blocks share the last ",
                  tiles - i64(shared.data_parallel_units) * tiled.cluster_blocks(), " tiles",
                  partial_sums(plan.fixup_tiles.bytes));
  if (kernel.scheduler == SchedulerKind::serial_split_k)
    lines += text("split-K    ", plan.slices, " slices", partial_sums(plan.fixup_tiles.bytes));
  if (kernel.scheduler == SchedulerKind::cluster_split_k && plan.slices > 1)
    lines += text("split-K    ", plan.slices, " slices, added within a cluster\n");
  if (!kernel.d.aligned)
    lines +=
        "stores     by threads, since the result's rows or columns do not start and end on multiples of 16 bytes\n";
  return lines;
}

std::string describe_partials(const LaunchPlan& plan) {
  std::string lines;
  for (const PartialsLayout& layout : plan.partials)
    if (layout.results != 0)
      lines += text("reduction  ", layout.results, layout.results == 1 ? " result" : " results", " from ",
                    layout.length, " partial results each (", layout.values.bytes + layout.slices.bytes, " bytes)\n");
  return lines;
}

std::string describe_launch(const LaunchPlan& plan, const Launch& launch) {
  const auto copy = [&](const char* reason) {
    return text("repack     ",
                launch.operand == 0   ? "a"
                : launch.operand == 1 ? "b"
                                      : "scale_a",
                " (", plan.copy_bytes(launch.operand), " bytes), ", reason);
  };
  switch (launch.kind) {
    case KernelKind::repack:
      if (plan.copies[launch.operand]->repack.complex == ComplexForm::expanded)
        return copy("into its real form, of twice the size\n");
      return copy(plan.copies[launch.operand]->repack.gathered != Axis::none
                      ? "which gathers it, since the kernel cannot\n"
                      : "which lacks the layout or the alignment that the kernel needs\n");
    case KernelKind::gather: return copy("into the type and the order along K that the quantized b needs\n");
    case KernelKind::unfold: return copy("since a few channels would leave TMA's rows mostly empty\n");
    case KernelKind::merge_filter: return copy("as the filter of the merged groups or stride phases\n");
    case KernelKind::main: return describe_main_kernel(plan);
    case KernelKind::quantize_rows:
      return text("quantize   ", plan.partials[launch.operand].values.bytes,
                  " bytes of floats, since the kernel's warps hold no whole blocks\n");
    case KernelKind::reduce_partials: return launch.operand == 0 ? describe_partials(plan) : "";
    case KernelKind::clear_rest:
    case KernelKind::clear: return "";
    case KernelKind::splitk_reduce: break;
  }
  const PartialSums& partials = *plan.partial_sums;
  if (partials.slices == 0) return "K is 0, so only the epilogue runs\n";
  if (plan.tiled.traits.epilogue_in_reduce && partials.slices == 1 && !plan.partials.empty())
    return text("partial    ", partials.range.bytes,
                " bytes of accumulators, to which a second kernel applies the epilogue\n");
  if (plan.tiled.conv && partials.slices == 1)
    return text("partial    ", partials.range.bytes,
                " bytes of accumulators, which a second kernel brings into the result's layout\n");
  return text("split-K    ", partials.slices, " slices (", partials.range.bytes, " bytes of ",
              name_of(plan.kernel.accumulator()), " partial sums)\n");
}

void explain_gpu(const Problem& problem, const Config& config, const Gpu& gpu, Explanation& explanation) {
  const Hardware hardware = gpu.hardware();
  const Decision decision = decide(problem, config, hardware, tuning_for(gpu));
  explanation.tuned = decision.tuned;
  const LaunchPlan& plan = decision.plan;
  explanation.config = plan.tiled.config;
  explanation.workspace_bytes = plan.workspace_bytes;
  explanation.candidates = ranked_candidates(request_for(problem, config, hardware));
  if (plan.slices != 0) explanation.text += text("config     ", describe(plan.tiled.config), '\n');
  for (const Launch& launch : plan.launches) explanation.text += describe_launch(plan, launch);
  for (const KernelKey& key : kernels_of(plan, problem.epilogue)) {
    explanation.kernels.push_back(source_of(key).name);
    explanation.text += "kernel     " + explanation.kernels.back() + '\n';
  }
  explanation.text += text(
      "workspace  ", explanation.workspace_bytes, " bytes\nchosen as the fastest that ",
      decision.tuned ? "estoc tune measured, and stored in " + tuning_path().string() + "\nthe cost model predicts:"
                     : "the cost model predicts:");
  for (const auto& [candidate, predicted_us] : explanation.candidates)
    explanation.text +=
        text('\n', std::fixed, std::setprecision(1), std::setw(10), predicted_us, " us  ", describe(candidate));
}

std::string describe_inputs(const Problem& problem) {
  const auto& [a, b] = std::tie(problem.a, problem.b);
  if (b.quantization) return text(name_of(a.dtype), " x ", packing_name(packing_of(*b.quantization)));
  return is_mixed_pair(a.dtype, b.dtype) ? text(name_of(a.dtype), " x ", name_of(b.dtype)) : name_of(a.dtype);
}

std::string describe_sizes(const CallKind& kind, const CallShape& call, const Problem& problem) {
  std::string products = text(product(problem.batch), " x (", problem.m(), " x ", problem.n(), " x ", problem.k(), ")");
  if (problem.a.complex != ComplexForm::none)
    return text(name_of(problem.a.dtype == DType::f32 ? DType::c64 : DType::c128), ", as the real product ",
                product(problem.batch), " x (", problem.m(), " x ", problem.b.columns, " x ", problem.k(), ")");
  if (!call.conv) return products;
  const ConvShape& shape = *call.conv;
  const int rank = call.conv_rank();
  const auto as_given = [&](const Dims& extents) { return in_layout(extents, call.layout, rank); };
  const auto each_axis = [&](auto member) {
    std::string values;
    for (const ConvAxis& axis : shape.axes().last(rank))
      values += text(values.empty() ? "(" : ", ", std::invoke(member, axis));
    return values + (rank == 1 ? ",)" : ")");
  };
  return text(kind.conv->output_padding ? "conv_transpose as " : "", "conv", rank, "d ", name_of(shape.pass), ", x ",
              as_given(shape.x_extents()), ", w ", as_given(shape.w_extents()), ", y ", as_given(shape.y_extents()),
              ", stride ", each_axis(&ConvAxis::stride), ", padding ", each_axis(padding_of), ", dilation ",
              each_axis(&ConvAxis::dilation), ", groups ", shape.groups,
              problem.conv() ? "," : ", as the product " + products);
}

}  // namespace

Explanation explain_call(const GemmCall& call, const CallKind& kind) {
  const auto [shape, placement, problem] = check_call(call, call.device, kind);
  Explanation explanation;
  explanation.device = placement.device.name();
  explanation.text =
      text(describe_sizes(kind, shape, problem), ' ', describe_inputs(problem), " -> ", name_of(problem.d.dtype),
           " on ", explanation.device, placement.copies_host_arrays ? ", copied there and back\n" : "\n");
  if (problem.empty())
    explanation.text += "the result is empty, so nothing runs";
  else if (placement.device.kind == Device::Kind::cpu)
    explain_cpu(problem, explanation);
  else
    explain_gpu(problem, call.config, placement.device.gpu(), explanation);
  return explanation;
}

}  // namespace detail

Explanation explain(const GemmCall& call) { return detail::explain_call(call, {"d"}); }

Explanation explain_conv(const ConvCall& call) {
  return detail::explain_call(detail::common_part(call), detail::kind_of(call, "d"));
}

Explanation explain_conv_transpose(const ConvCall& call) {
  return detail::explain_call(detail::common_part(call), detail::kind_of(call, "d", true));
}

Explanation explain_conv2d(const Conv2dCall& call) {
  return detail::explain_call(detail::common_part(call), detail::kind_of(call, "d"));
}

}  // namespace estoc
