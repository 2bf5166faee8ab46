#include "jit/kernel_source.hpp"

namespace estoc::detail {
namespace {

const char* spelled(Layout layout) {
  return layout == Layout::row_major ? "Layout::row_major" : "Layout::column_major";
}
char initial(Layout layout) { return layout == Layout::row_major ? 'r' : 'c'; }

std::string spelled(const KernelSpec& spec) {
  const Config& c = spec.config;
  return text(std::boolalpha, "{{{", c.tile.m, ", ", c.tile.n, ", ", c.tile.k, "}, {", c.cluster.m, ", ", c.cluster.n,
              "}, ", c.stages, ", Schedule::", name_of(c.schedule), "}, DType::", name_of(spec.input),
              ", DType::", name_of(spec.output), ",\n    ", spelled(spec.a), ", ", spelled(spec.b), ", ",
              spelled(spec.d), ", ", spec.aligned_output, ", ", spec.light_epilogue, '}');
}

struct EpilogueText {
  std::string type, suffix;
};

EpilogueText epilogue_text(const KernelKey& key) {
  const std::string c = name_of(key.c);
  switch (key.epilogue) {
    case EpilogueKind::scaled: return {"Scaled", "_scaled"};
    case EpilogueKind::linear: return {"Linear<TypeOf<DType::" + c + ">>", "_plus_" + c};
    case EpilogueKind::paired_linear: return {"Linear<TypeOf<DType::" + c + ">, true>", "_plus_" + c + "x2"};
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
  if (problem.beta != 0) key.c = problem.c.dtype;
  return key;
}

}  // namespace

KernelSource source_of(const KernelKey& key) {
  if (key.kind == KernelKind::repack)
    return assemble("estoc_repack", "kernel/bandwidth.hpp", "", "bandwidth_threads", "const RepackArguments arguments",
                    "repack(arguments)");
  const KernelSpec& spec = key.spec;
  const EpilogueText epilogue = epilogue_text(key);
  if (key.kind == KernelKind::finish)
    return assemble(text("estoc_finish_", name_of(spec.output), epilogue.suffix), "op/gemm_kernel.hpp", "",
                    "bandwidth_threads", "const FinishArguments arguments, const " + epilogue.type + " epilogue",
                    text("finish<TypeOf<DType::", name_of(spec.output), ">>(arguments, epilogue)"));
  const Config& c = spec.config;
  const std::string name =
      text("estoc_gemm_", name_of(spec.input), '_', name_of(spec.output), '_', initial(spec.a), initial(spec.b),
           initial(spec.d), '_', c.tile.m, 'x', c.tile.n, 'x', c.tile.k, '_', c.cluster.m, 'x', c.cluster.n, '_',
           name_of(c.schedule), '_', c.stages, spec.aligned_output ? "" : "_unaligned", epilogue.suffix);
  return assemble(
      name, "op/gemm_kernel.hpp", "constexpr KernelSpec spec" + spelled(spec) + ";\n\n", "geometry_of(spec).threads, 1",
      "const __grid_constant__ GemmArguments arguments, const __grid_constant__ " + epilogue.type + " epilogue",
      "multiply<spec>(arguments, epilogue)");
}

KernelKey multiply_key(const Decision& decision, const GemmProblem& problem) {
  const KernelKey plain{KernelKind::multiply, decision.plan.kernel};
  return decision.plan.finishes ? plain : with_epilogue(plain, decision, problem);
}

KernelKey finish_key(const Decision& decision, const GemmProblem& problem) {
  KernelKey key{KernelKind::finish};
  key.spec.output = problem.d.dtype;
  return with_epilogue(key, decision, problem);
}

std::vector<KernelKey> kernels_of(const Decision& decision, const GemmProblem& problem) {
  const GemmPlan& plan = decision.plan;
  std::vector<KernelKey> keys(int(plan.a_bytes != 0) + int(plan.b_bytes != 0), {KernelKind::repack});
  if (plan.slices != 0) keys.push_back(multiply_key(decision, problem));
  if (plan.finishes) keys.push_back(finish_key(decision, problem));
  return keys;
}

}  // namespace estoc::detail
