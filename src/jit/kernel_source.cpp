#include "jit/kernel_source.hpp"

namespace estoc::detail {
namespace {

const char* spelled(Layout layout) {
  return layout == Layout::row_major ? "Layout::row_major" : "Layout::column_major";
}
char initial(Layout layout) { return layout == Layout::row_major ? 'r' : 'c'; }

std::string type_of(DType type) { return text("TypeOf<DType::", name_of(type), '>'); }

std::string sides(const auto& shape, const char* between) { return text(shape.m, between, shape.n, between, shape.k); }

std::string spelled(const KernelSpec& spec) {
  const Config& c = spec.config;
  return text(std::boolalpha, "{{{", sides(c.tile, ", "), "}, {", c.cluster.m, ", ", c.cluster.n, "}, ", c.stages,
              ", Schedule::", name_of(c.schedule), ", 0, Reduction(", int(c.reduction), "), 0, Cores(", int(c.cores),
              "), {", sides(c.warps, ", "), "}, {", sides(c.instruction, ", "), "}, ", c.alignment,
              "},\n    arch::Target(", int(spec.target), "), {DType::", name_of(spec.inputs.a),
              ", DType::", name_of(spec.inputs.b), ", Math::", name_of(spec.inputs.math),
              "}, DType::", name_of(spec.output), ",\n    ", spelled(spec.a), ", ", spelled(spec.b), ", ",
              spelled(spec.d), ", ", spec.aligned_output, ", ", spec.light_epilogue, '}');
}

std::string kernel_name(const KernelSpec& spec) {
  const Config& c = spec.config;
  const Inputs in = spec.inputs;
  std::string name = text("estoc_gemm_", in.math == Math::exact ? name_of(in.a) : name_of(in.math),
                          in.a != in.b ? name_of(in.b) : "", '_', name_of(spec.output), '_', initial(spec.a),
                          initial(spec.b), initial(spec.d), '_', sides(c.tile, "x"), '_');
  if (spec.uses_wgmma()) name += text(c.cluster.m, 'x', c.cluster.n, '_');
  name += name_of(c.schedule);
  if (c.stages != 0) name += text('_', c.stages);
  if (c.schedule == Schedule::multistage)
    name += text("_warps", sides(c.warps, "x"), c.cores == Cores::simt ? "_simt" : "_mma" + sides(c.instruction, "x"));
  if (c.alignment != 0) name += text("_align", c.alignment);
  return name + (c.reduction == Reduction::serial ? "_serial" : "") + (spec.aligned_output ? "" : "_unaligned");
}

struct EpilogueText {
  std::string type, suffix;
};

EpilogueText epilogue_text(const KernelKey& key) {
  constexpr const char* scalars[] = {"float", "double", "i64"};
  const std::string scalar = scalars[int(key.scaling)], whole = key.scaling == Scaling::whole ? "_whole" : "";
  const std::string linear = text("Linear<", scalar, ", ", type_of(key.c)),
                    plus = text(whole, "_plus_", name_of(key.c));
  switch (key.epilogue) {
    case EpilogueKind::scaled: return {"Scaled<" + scalar + '>', whole + "_scaled"};
    case EpilogueKind::linear: return {linear + '>', plus};
    case EpilogueKind::paired_linear: return {linear + ", true>", plus + "x2"};
    default: return {"Identity", ""};
  }
}

KernelSource assemble(const std::string& name, const char* header, const std::string& constants, const char* bounds,
                      const std::string& parameters, const std::string& call) {
  return {name, text("#include <estoc/", header, ">\n\nusing namespace estoc;\nusing namespace estoc::detail;\n\n",
                     constants, "extern \"C\" __global__ void __launch_bounds__(", bounds, ")\n", name, "(\n    ",
                     parameters, ") {\n  ", call, ";\n}\n")};
}

KernelKey with_epilogue(KernelKey key, const Decision& decision, const GemmProblem& problem) {
  key.epilogue = decision.epilogue;
  if (key.epilogue != EpilogueKind::identity) key.scaling = scaling_of(problem);
  if (problem.beta != 0) key.c = problem.c.dtype;
  return key;
}

}  // namespace

KernelSource source_of(const KernelKey& key) {
  const KernelSpec& spec = key.spec;
  if (const bool splits = spec.inputs.math == Math::tf32x3; key.kind == KernelKind::repack)
    return assemble(text("estoc_repack", splits                     ? "_tf32x3"
                                         : spec.inputs.bytes() == 2 ? ""
                                                                    : text('_', bits_in(spec.inputs.a))),
                    "kernel/bandwidth.hpp", "", "bandwidth_threads", "const RepackArguments arguments",
                    text(std::boolalpha, "repack<", spec.inputs.bytes(), ", ", splits, ">(arguments)"));
  if (key.kind == KernelKind::clear)
    return assemble("estoc_clear", "kernel/bandwidth.hpp", "", "bandwidth_threads", "const ClearArguments arguments",
                    "clear(arguments)");
  const EpilogueText epilogue = epilogue_text(key);
  if (const DType sum = spec.inputs.sum(); key.kind == KernelKind::finish)
    return assemble(
        text("estoc_finish_", sum == DType::f32 ? "" : text(name_of(sum), '_'), name_of(spec.output), epilogue.suffix),
        "op/gemm_kernel.hpp", "", "bandwidth_threads",
        "const FinishArguments arguments, const " + epilogue.type + " epilogue",
        text("finish<", type_of(sum), ", ", type_of(spec.output), ">(arguments, epilogue)"));
  return assemble(
      kernel_name(spec) + epilogue.suffix, "op/gemm_kernel.hpp", "constexpr KernelSpec spec" + spelled(spec) + ";\n\n",
      "geometry_of(spec).threads, 1",
      "const __grid_constant__ GemmArguments arguments, const __grid_constant__ " + epilogue.type + " epilogue",
      "multiply<spec>(arguments, epilogue)");
}

KernelKey multiply_key(const Decision& decision, const GemmProblem& problem) {
  const KernelKey plain{KernelKind::multiply, decision.plan.kernel};
  return decision.plan.finishes ? plain : with_epilogue(plain, decision, problem);
}

KernelKey finish_key(const Decision& decision, const GemmProblem& problem) {
  KernelKey key{KernelKind::finish};
  key.spec.inputs.a = sum_type(problem.a.dtype);
  key.spec.output = problem.d.dtype;
  return with_epilogue(key, decision, problem);
}

std::vector<KernelKey> kernels_of(const Decision& decision, const GemmProblem& problem) {
  const GemmPlan& plan = decision.plan;
  KernelKey repack{KernelKind::repack};
  repack.spec.inputs.a = problem.a.dtype;
  if (plan.kernel.splits_floats()) repack.spec.inputs.math = Math::tf32x3;
  std::vector<KernelKey> keys(int(plan.a_bytes != 0) + int(plan.b_bytes != 0), repack);
  if (plan.counter_bytes != 0) keys.push_back({KernelKind::clear});
  if (plan.slices != 0) keys.push_back(multiply_key(decision, problem));
  if (plan.finishes) keys.push_back(finish_key(decision, problem));
  return keys;
}

}  // namespace estoc::detail
