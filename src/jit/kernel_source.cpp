#include "jit/kernel_source.hpp"

#include <estoc/op/conv_launch.hpp>

#include "plan/shared_kernels.hpp"

namespace estoc::detail {
namespace {

const char* spelled(Layout layout) {
  return layout == Layout::row_major ? "Layout::row_major" : "Layout::column_major";
}
char initial(Layout layout) { return layout == Layout::row_major ? 'r' : 'c'; }

std::string type_of(DType type) { return text("TypeOf<DType::", name_of(type), '>'); }

std::string sides(const auto& shape, const char* between) { return text(shape.m, between, shape.n, between, shape.k); }

std::string stencil(const ConvVariant& conv, const char* within, const char* between) {
  const auto axis = [&](StencilAxis of) { return text(of.taps, within, of.stride, within, of.dilation); };
  return axis(conv.h) + between + axis(conv.w);
}

std::string spelled(const ConvVariant& conv) {
  return text(std::boolalpha, "{true, ConvPass::", name_of(conv.pass), ", ", conv.stride_phases, ", ", conv.reuses_taps,
              ", false, {", stencil(conv, ", ", "}, {"), "}, ", conv.overlaps_stages, "}");
}

std::string spelled(BlockScaling scales) { return text('{', scales.width, ", DType::", name_of(scales.type), '}'); }

std::string spelled(const KernelSpec& spec) {
  const Config& c = spec.config;
  const Variant v = spec.variant;
  return text(std::boolalpha, "{{{", sides(c.tile, ", "), "}, {", c.cluster.m, ", ", c.cluster.n, "}, ", c.stages,
              ", Schedule::", name_of(c.schedule), ", ", c.split_k, ", Reduction(", int(c.reduction), "), 0, Cores(",
              int(c.cores), "), {", sides(c.warps, ", "), "}, {", sides(c.instruction, ", "), "}, ", c.alignment,
              ", Addressing::", name_of(c.addressing), "},\n    arch::Target(", int(spec.target),
              "), {DType::", name_of(spec.inputs.a), ", DType::", name_of(spec.inputs.b),
              ", Math::", name_of(spec.inputs.math), "}, DType::", name_of(spec.output), ",\n    ", spelled(spec.a),
              ", ", spelled(spec.b), ", ", spelled(spec.d), ", ", spec.aligned_output, ", ", spec.light_epilogue, ", {",
              v.gated, ", ", v.listed, ", Ragged(", int(v.ragged), "), ", spelled(v.scales_a), ", ",
              spelled(v.scales_b), v.conv.on ? ",\n    " + spelled(v.conv) : "", "}}");
}

std::string kernel_name(const KernelSpec& spec) {
  const Config& c = spec.config;
  const Inputs in = spec.inputs;
  std::string name =
      text("estoc_", spec.variant.conv.on ? name_of(spec.variant.conv.pass) : "gemm", '_',
           in.multiplied(in.a) == in.a ? name_of(in.a) : name_of(in.math), in.a != in.b ? name_of(in.b) : "", '_',
           name_of(spec.output), '_', initial(spec.a), initial(spec.b), initial(spec.d), '_', sides(c.tile, "x"), '_');
  if (spec.uses_wgmma() && c.cluster.m != 0) name += text(c.cluster.m, 'x', c.cluster.n, '_');
  name += name_of(c.schedule);
  if (c.stages != 0) name += text('_', c.stages);
  if (c.schedule == Schedule::multistage)
    name += text("_warps", sides(c.warps, "x"), c.cores == Cores::simt ? "_simt" : "_mma" + sides(c.instruction, "x"));
  if (c.alignment != 0) name += text("_align", c.alignment);
  if (c.addressing != Addressing::automatic) name += text('_', name_of(c.addressing));
  const Variant v = spec.variant;
  if (c.schedule == Schedule::depthwise) name += '_' + stencil(v.conv, "x", "_");
  const std::pair<bool, const char*> marks[] = {
      {in.math == Math::fp8_fast, "_fast"},
      {c.reduction == Reduction::serial, "_serial"},
      {c.reduction == Reduction::stream_k, "_streamk"},
      {c.reduction == Reduction::cluster, c.split_k > 4 ? "_split8" : "_split4"},
      {v.conv.stride_phases, "_phases"},
      {v.conv.reuses_taps, "_reuse"},
      {v.conv.overlaps_stages, "_overlap"},
      {v.gated, "_gated"},
      {v.listed, "_list"},
      {v.ragged == Ragged::m, "_raggedm"},
      {v.ragged == Ragged::k, "_raggedk"},
      {v.scales_a.exists(), "_scalesa"},
      {v.scales_a.type != DType::f32, name_of(v.scales_a.type)},
      {v.scales_b.exists(), v.scales_b.width == 1 ? "_scalesb1" : "_scalesb"},
      {v.scales_b.type != DType::f32, name_of(v.scales_b.type)},
      {!spec.aligned_output, "_unaligned"}};
  for (const auto& [applies, mark] : marks) name += applies ? mark : "";
  return name;
}

KernelSource assemble(const std::string& name, const char* header, const EpilogueKey& epilogue,
                      const std::string& constants, const char* bounds, const std::string& parameters,
                      const std::string& call) {
  const auto [definitions, suffix] = epilogue_text(epilogue);
  return {name + suffix,
          text(epilogue.steps.empty() ? "" : "#include <estoc/epilogue/evaluate.hpp>\n", "#include <estoc/", header,
               ">\n\nusing namespace estoc;\nusing namespace estoc::detail;\n\n", definitions, constants,
               "\nextern \"C\" __global__ void __launch_bounds__(", bounds, ")\n", name, suffix, "(\n    ", parameters,
               ") {\n  ", call, ";\n}\n")};
}

KernelSource bandwidth_source(const std::string& name, const KernelKey& key, const char* parameters,
                              const std::string& call) {
  return assemble(name, "kernel/bandwidth.hpp", key.epilogue, "", "bandwidth_threads", parameters, call);
}

}  // namespace

KernelSource source_of(const KernelKey& key) {
  const KernelSpec& spec = key.spec;
  const Inputs in = spec.inputs;
  if (const bool splits = in.math == Math::tf32x3; key.kind == KernelKind::repack)
    return bandwidth_source(text("estoc_repack", splits            ? "_tf32x3"
                                                 : in.bytes() == 2 ? ""
                                                                   : text('_', bits_in(in.a))),
                            key, "const RepackArguments arguments",
                            text(std::boolalpha, "repack<", in.bytes(), ", ", splits, ">(arguments)"));
  if (key.kind == KernelKind::unfold)
    return bandwidth_source(text("estoc_unfold_", bits_in(in.a)), key, "const UnfoldArguments arguments",
                            text("unfold<", in.bytes(), ">(arguments)"));
  if (key.kind == KernelKind::clear)
    return bandwidth_source("estoc_clear", key, "const ClearArguments arguments", "clear(arguments)");
  if (key.kind == KernelKind::clear_rest)
    return bandwidth_source("estoc_clear_rest", key, "const ClearRestArguments arguments", "clear_rest(arguments)");
  if (key.kind == KernelKind::finish)
    return bandwidth_source(
        text("estoc_finish_", in.sum() == DType::f32 ? "" : text(name_of(in.sum()), '_'), name_of(spec.output)), key,
        "const SplitKReduceArguments arguments, const Epilogue epilogue",
        text("finish<", type_of(in.sum()), ", ", type_of(spec.output), is_integer(in.a) ? ", i64" : "",
             ">(arguments, epilogue)"));
  const bool listed = spec.variant.listed, conv = spec.variant.conv.on,
             depthwise = spec.config.schedule == Schedule::depthwise;
  return assemble(kernel_name(spec),
                  depthwise ? "kernel/depthwise.hpp"
                  : conv    ? "op/conv_kernel.hpp"
                            : "op/gemm_kernel.hpp",
                  key.epilogue, "constexpr KernelSpec spec" + spelled(spec) + ";\n", "geometry_of(spec).threads, 1",
                  listed ? "const __grid_constant__ GemmList<Epilogue> list"
                         : text("const __grid_constant__ ",
                                depthwise ? "Depthwise"
                                : conv    ? "Conv"
                                          : "Gemm",
                                "Arguments arguments, const __grid_constant__ Epilogue epilogue"),
                  listed ? "multiply<spec>(list)" : "multiply<spec>(arguments, epilogue)");
}

std::vector<KernelKey> kernels_of(const Decision& decision, const GemmProblem& problem) {
  const GemmPlan& plan = decision.plan;
  KernelKey repack{KernelKind::repack};
  repack.spec.inputs.a = problem.a.dtype;
  if (plan.kernel.splits_floats()) repack.spec.inputs.math = Math::tf32x3;
  std::vector<KernelKey> keys(int(plan.a_bytes != 0) + int(plan.b_bytes != 0), repack);
  if (plan.unfolds) keys.back().kind = KernelKind::unfold;
  if (plan.unfolds && plan.kernel.variant.conv.pass == ConvPass::fprop) keys.front().kind = KernelKind::unfold;
  if (problem.groups.clears_rest) keys.insert(keys.begin(), {KernelKind::clear_rest});
  if (plan.counter_bytes != 0) keys.push_back({KernelKind::clear});
  if (plan.slices != 0) keys.push_back({KernelKind::multiply, as_compiled(plan.kernel)});
  if (plan.finishes) {
    KernelSpec& spec = keys.emplace_back(KernelKey{KernelKind::finish}).spec;
    spec.inputs.a = sum_type(problem.a.dtype);
    spec.output = problem.d.dtype;
  }
  keys.back().epilogue =
      problem.conv ? epilogue_key(as_written(problem, plan).epilogue, plan) : epilogue_key(problem.epilogue, plan);
  return keys;
}

}  // namespace estoc::detail
