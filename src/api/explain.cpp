#include <iomanip>

#include "api/call.hpp"
#include "api/call_kind.hpp"
#include "api/tuning_file.hpp"
#include "device/cpu/gemm.hpp"

namespace estoc {
namespace detail {
namespace {

void explain_cpu(const GemmProblem& problem, Explanation& explanation) {
  const cpu::Summary summary = cpu::summarize(problem);
  explanation.kernels = {summary.kernel};
  explanation.workspace_bytes = summary.workspace_bytes;
  explanation.text +=
      text("kernel     ", summary.kernel, " on ", summary.threads, summary.threads == 1 ? " thread" : " threads",
           "\nworkspace  ", summary.workspace_bytes, " bytes of packed panels and sums");
}

std::string steps_in_words(const GemmProblem& problem, const Decision& decision, const Request& whole) {
  const GemmPlan& plan = decision.plan;
  const Request request = whole.as_tiled_by(plan.kernel);
  if (plan.slices == 0) return "K is 0, so only the epilogue runs\n";
  const Config& config = decision.config;
  const Geometry g = geometry_of(plan.kernel);
  const i64 blocks = (problem.groups.ragged == Ragged::m ? 1 : request.batches) * plan.slices * g.cluster_blocks() *
                     ceil_div<i64>(request.m, i64(config.tile.m) * config.cluster.m) *
                     ceil_div<i64>(request.n, i64(config.tile.n) * config.cluster.n);
  std::string words = text("config     ", describe(config), '\n');
  if (g.schedule != Schedule::depthwise)
    words += text("work       ", blocks, g.schedule == Schedule::gemv ? " tiles in blocks of " : " tiles of ",
                  g.threads, " threads and ", g.shared_bytes, " shared bytes on ", request.hardware.multiprocessors,
                  " multiprocessors\n");
  if (g.conv.stride_phases) words += "           each stride phase takes only the taps that reach it\n";
  if (g.conv.reuses_taps) words += "           each load of the image serves three taps\n";
  if (swaps_operands(plan.kernel)) words += "           computed as the transposed product\n";
  for (const auto& [name, bytes] : {std::pair{"a", plan.a_bytes}, {"b", plan.b_bytes}})
    if (bytes != 0)
      words += text("repack     ", name, " (", bytes, " bytes), ",
                    plan.unfolds ? "since a few channels would leave TMA's lines mostly empty\n"
                                 : "whose lines lack the direction or the alignment that the kernel needs\n");
  if (plan.stream_k.partial_tiles() != 0)
    words += text("stream-K   ", plan.stream_k.workers.value * g.cluster_blocks(), " blocks share the last ",
                  blocks - i64(plan.stream_k.whole_units) * g.cluster_blocks(), " tiles (", plan.split_bytes,
                  " bytes of ", name_of(g.inputs.sum()), " sums)\n");
  if (const i64 bytes = plan.sum_bytes + (g.serial ? plan.split_bytes : 0);
      bytes != 0 && (plan.slices > 1 || !problem.conv))
    words += text("split-K    ", plan.slices, " slices (", bytes, " bytes of ", name_of(g.inputs.sum()), " sums)\n");
  else if (bytes != 0)
    words += text("sums       ", bytes, " bytes, which a second kernel brings into the result's layout\n");
  if (g.reduce_buffer.exists() && plan.slices > 1)
    words += text("split-K    ", plan.slices, " slices, added within a cluster\n");
  if (!plan.kernel.aligned_output)
    words += "stores     by threads, since the result's lines are not whole, aligned pieces of 16 bytes\n";
  return words;
}

void explain_gpu(const GemmProblem& problem, const Config& config, const Gpu& gpu, Explanation& explanation) {
  const Hardware hardware = gpu.hardware();
  const Decision decision = decide(problem, config, hardware, tuning_for(gpu));
  explanation.tuned = decision.tuned;
  explanation.config = decision.config;
  explanation.workspace_bytes = decision.plan.workspace_bytes();
  const Request request = request_for(problem, config, hardware);
  explanation.candidates = ranked_candidates(request);
  explanation.text += steps_in_words(problem, decision, request);
  for (const KernelKey& key : kernels_of(decision, problem)) {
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

std::string sizes_in_words(const GemmCall& call, const CallKind& kind, const GemmProblem& problem) {
  std::string products = text(product(problem.batch), " x (", problem.m(), " x ", problem.n(), " x ", problem.k(), ")");
  if (!kind.conv) return products;
  const ConvShape shape = conv_shape_of(call, *kind.conv, kind);
  const ConvAxis &h = shape.h, &w = shape.w;
  const ConvLayout layout = kind.conv->layout;
  return text("conv2d ", name_of(shape.pass), ", x ", in_layout(shape.x_extents(), layout), ", w ",
              in_layout(shape.w_extents(), layout), ", y ", in_layout(shape.y_extents(), layout), ", stride ",
              Dims{h.stride, w.stride}, ", padding ", Dims{h.padding, w.padding}, ", dilation ",
              Dims{h.dilation, w.dilation}, ", groups ", shape.groups,
              problem.conv ? "," : ", as the product " + products);
}

}  // namespace

Explanation explain_call(const GemmCall& call, const CallKind& kind) {
  const auto [placement, problem] = check_call(call, call.device, kind);
  Explanation explanation;
  explanation.device = placement.device.name();
  explanation.text =
      text(sizes_in_words(call, kind, problem), ' ', name_of(problem.a.dtype), " -> ", name_of(problem.d.dtype), " on ",
           explanation.device, placement.staged ? ", copied there and back\n" : "\n");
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

Explanation explain_conv2d(const Conv2dCall& call) {
  return detail::explain_call(detail::common_part(call), detail::kind_of(call, "d"));
}

}  // namespace estoc
