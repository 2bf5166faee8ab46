#include "jit/kernel_source.hpp"

#include <estoc/spec/fields.hpp>

#include "jit/kernel_name.hpp"

namespace estoc::detail {
namespace {

// As a C++ expression. An enumerator's number is safe here, since the headers are those of this very build.
template <class T> std::string spelled(const T& value, const char* separator = ", ") {
  if constexpr (std::is_class_v<T>) {
    std::string fields;
    for_each_field(value, [&](const char* name, const auto& field) {
      fields += text(fields.empty() ? "" : separator, '.', name, " = ", spelled(field));
    });
    return '{' + fields + '}';
  } else if constexpr (std::is_enum_v<T>) {
    return text("Enumerator{", int(value), '}');
  } else {
    return text(std::boolalpha, value);
  }
}

std::string type_of(DType type) { return text("TypeOf<DType::", name_of(type), '>'); }

struct KernelText {
  std::string name, header, constants{};
  std::string launch_bounds = "utility_threads";
  std::string parameters, call;
  bool takes_epilogue = false;
};

const char* folder_of(Family family) {
  switch (family) {
    case Family::hopper: return "hopper";
    case Family::gemv: return "gemv";
    case Family::depthwise: return "depthwise";
    case Family::multistage: break;
  }
  return "multistage";
}

KernelText text_of(const KernelSpec& spec) {
  const bool listed = spec.scheduler == SchedulerKind::list;
  const char* arguments = spec.family == Family::depthwise ? "Depthwise"
                          : spec.conv.exists               ? "Conv"
                          : spec.symmetric                 ? "Symmetric"
                                                           : "Gemm";
  return {.name = kernel_name(spec),
          .header = text(folder_of(spec.family), "/kernel"),
          .constants = "constexpr KernelSpec spec" + spelled(spec, ",\n    ") + ";\n",
          .launch_bounds = text(resources_of(spec).threads, ", ", resources_of(spec).blocks_per_sm),
          .parameters = listed ? "const __grid_constant__ GemmList<Epilogue> list"
                               : text("const __grid_constant__ ", arguments,
                                      "Arguments arguments, const __grid_constant__ Epilogue epilogue"),
          .call = listed ? "main_kernel<spec>(list)" : "main_kernel<spec>(arguments, epilogue)",
          .takes_epilogue = true};
}

KernelText text_of(const RepackSpec& spec) {
  const auto [bytes, splits_tf32x3, rows, by_elements, gathered, complex, k_major] = spec;
  return {.name = text("estoc_repack",
                       splits_tf32x3 ? "_tf32x3"
                       : bytes == 2  ? ""
                                     : text('_', 8 * bytes),
                       rows > 1 ? text("_rows", rows) : "", by_elements ? "_elements" : "",
                       gathered == Axis::none   ? ""
                       : gathered == Axis::rows ? "_gatherrows"
                                                : "_gathercolumns",
                       complex == ComplexForm::none
                           ? ""
                           : text(complex == ComplexForm::compact ? "_complex" : "_expand", k_major ? "" : "_mn")),
          .header = "utility/repack",
          .parameters = "const RepackArguments arguments",
          .call = text(std::boolalpha, "repack<RepackSpec{", bytes, ", ", splits_tf32x3, ", ", rows, ", ", by_elements,
                       ", Axis(", int(gathered), "), ComplexForm(", int(complex), "), ", k_major, "}>(arguments)")};
}

KernelText text_of(const GatherSpec& spec) {
  return {.name = text("estoc_gather_", name_of(spec.from), spec.reorders ? "_reorder" : "",
                       spec.scales.exists() ? text("_scales", name_of(spec.scales.type)) : ""),
          .header = "utility/gather",
          .constants = "constexpr GatherSpec spec" + spelled(spec) + ";\n",
          .parameters = "const GatherArguments arguments",
          .call = "gather<spec>(arguments)"};
}

KernelText text_of(const DequantizeSpec& spec) {
  return {.name = text("estoc_dequantize_", packing_name(spec.packing), '_', name_of(spec.output)),
          .header = "utility/dequantize",
          .constants = "constexpr Packing packing" + spelled(spec.packing) + ";\n",
          .parameters = "const DequantizeArguments arguments",
          .call = text("dequantize<packing, ", type_of(spec.output), ">(arguments)")};
}

KernelText text_of(const QuantizeSpec& spec) {
  return {
      .name = text("estoc_quantize_rows_", name_of(spec.from), '_', name_of(spec.to), "_held", spec.held,
                   spec.transposes() ? text("_transpose", spec.threads_down) : "", spec.aligned ? "" : "_unaligned"),
      .header = "utility/quantize_rows",
      .parameters = "const QuantizeArguments arguments",
      .call = text(std::boolalpha, "quantize_rows<QuantizeSpec{DType::", name_of(spec.from), ", DType::",
                   name_of(spec.to), ", ", spec.aligned, ", ", spec.held, ", ", spec.threads_down, "}>(arguments)")};
}

KernelText text_of(const SortSpec& spec) {
  return {.name = text("estoc_sort_slots_", name_of(spec.index)),
          .header = "utility/routing",
          .launch_bounds = "max_sort_threads",
          .parameters = "const SortArguments arguments",
          .call = text("sort_slots<", type_of(spec.index), ">(arguments)")};
}

KernelText text_of(const WeightedSumSpec& spec) {
  return {.name = text("estoc_weighted_sum_", name_of(spec.type), '_', name_of(spec.weight), '_', spec.vector_length),
          .header = "utility/routing",
          .parameters = "const WeightedSumArguments arguments",
          .call = text("weighted_sum<", type_of(spec.type), ", ", type_of(spec.weight), ", ", spec.vector_length,
                       ">(arguments)")};
}

KernelText text_of(const UtilitySpec& spec) {
  const int bytes = size_of(spec.input), bits = bits_in(spec.input);
  switch (spec.kind) {
    case KernelKind::repack: return text_of(spec.repack);
    case KernelKind::merge_filter:
      return {.name = text("estoc_merge_filter_", bits),
              .header = "utility/merge_filter",
              .parameters = "const MergeFilterArguments arguments",
              .call = text("merge_filter<", bytes, ">(arguments)")};
    case KernelKind::unfold:
      return {.name = text("estoc_unfold_", bits),
              .header = "utility/unfold",
              .parameters = "const UnfoldArguments arguments",
              .call = text("unfold<", bytes, ">(arguments)")};
    case KernelKind::clear:
      return {.name = "estoc_clear",
              .header = "utility/clear",
              .parameters = "const ClearArguments arguments",
              .call = "clear(arguments)"};
    case KernelKind::clear_rest:
      return {.name = "estoc_clear_rest",
              .header = "utility/clear",
              .parameters = "const __grid_constant__ ClearRestArguments arguments",
              .call = "clear_rest(arguments)"};
    case KernelKind::reduce_partials:
      return {.name = text("estoc_reduce_partials_", name_of(spec.input)),
              .header = "utility/reduce_partials",
              .parameters = "const __grid_constant__ PartialsArguments arguments",
              .call = text("reduce_partials<", type_of(spec.input), ">(arguments)")};
    case KernelKind::quantize_rows:
    case KernelKind::gather:
    case KernelKind::main:
    case KernelKind::splitk_reduce: break;
  }
  return {.name = text("estoc_splitk_reduce_", spec.input == DType::f32 ? "" : text(name_of(spec.input), '_'),
                       name_of(spec.output)),
          .header = "utility/splitk_reduce",
          .parameters = "const SplitKReduceArguments arguments, const Epilogue epilogue",
          .call = text("splitk_reduce<", type_of(spec.input), ", ", type_of(spec.output),
                       is_integer(spec.input) ? ", i64" : "", ">(arguments, epilogue)"),
          .takes_epilogue = true};
}

}  // namespace

KernelKey kernel_key(const LaunchPlan& plan, const Launch& launch, const EpilogueProgram& program) {
  const TiledGemm& tiled = plan.tiled;
  switch (launch.kind) {
    case KernelKind::main: return {plan.kernel, plan.partial_sums ? EpilogueKey{} : epilogue_key(program, plan)};
    case KernelKind::splitk_reduce:
      return {UtilitySpec{launch.kind, tiled.traits.accumulator(), tiled.traits.d.type}, epilogue_key(program, plan)};
    case KernelKind::repack: return {UtilitySpec{.kind = launch.kind, .repack = plan.copies[launch.operand]->repack}};
    case KernelKind::gather: return {plan.copies[launch.operand]->gather};
    case KernelKind::unfold:
    case KernelKind::merge_filter: return {UtilitySpec{launch.kind, plan.operand_spec(launch.operand).stored}};
    case KernelKind::quantize_rows:
      return {
          quantize_spec(unquantized(plan, launch.operand, nullptr), program.sinks[launch.operand].array, scale_block)};
    case KernelKind::reduce_partials: return {UtilitySpec{launch.kind, program.partial_type}};
    case KernelKind::clear:
    case KernelKind::clear_rest: break;
  }
  return {UtilitySpec{launch.kind}};
}

std::vector<KernelKey> kernels_of(const LaunchPlan& plan, const EpilogueProgram& program) {
  std::vector<KernelKey> keys;
  keys.reserve(plan.launches.size());
  for (const Launch& launch : plan.launches) keys.push_back(kernel_key(plan, launch, program));
  return keys;
}

KernelSource source_of(const KernelKey& key) {
  const KernelText kernel = std::visit([](const auto& spec) { return text_of(spec); }, key.spec);
  const auto [definitions, suffix] = epilogue_text(key.epilogue);
  return {kernel.name + suffix,
          text(key.epilogue.steps.empty() ? "" : "#include <estoc/epilogue/evaluate.hpp>\n", "#include <estoc/kernel/",
               kernel.header, ".hpp>\n\nusing namespace estoc;\nusing namespace estoc::detail;\n\n",
               kernel.takes_epilogue ? definitions : "", kernel.constants,
               "\nextern \"C\" __global__ void __launch_bounds__(", kernel.launch_bounds, ")\n", kernel.name, suffix,
               "(\n    ", kernel.parameters, ") {\n  ", kernel.call, ";\n}\n")};
}

}  // namespace estoc::detail
