#include "jit/epilogue_source.hpp"

#include <cstring>

namespace estoc::detail {
namespace {

// A tile's rows can lie in several images.
bool varies_by_row(const MatrixBatch& source, const LaunchPlan& plan) {
  return source.row_stride != 0 || (plan.kernel.conv.result_per_image && source.batch_strides[0] != 0);
}

// Two of the `matrices` of 16-bit values have registers to be read in vectors, and one to be held whole.
Varies variation_of(const MatrixBatch& source, const LaunchPlan& plan, i64 matrices) {
  const Varies best = plan.best_source_access;
  if (best == Varies::added_by_store) return best;
  if (!varies_by_row(source, plan)) return source.column_stride == 0 ? Varies::never : Varies::by_column;
  if (source.column_stride == 0) return Varies::by_row;
  const int bytes = size_of(source.dtype);
  if (best == Varies::both_ways || source.columns % 2 != 0 || !is_aligned(source, Layout::row_major, 2 * bytes))
    return Varies::both_ways;
  const bool has_vectors = bytes == 2 && source.columns % 8 == 0 && is_aligned(source, Layout::row_major);
  if (!has_vectors || matrices > 2) return Varies::in_pairs;
  return matrices == 1 ? best : std::min(best, Varies::in_vectors);
}

ComputeType compute_type_of(const Step& step, ComputeType of_program) {
  return step.in_f64 ? ComputeType::f64 : of_program;
}

const char* scalar_of(const Step& step, ComputeType of_program) {
  const ComputeType type = compute_type_of(step, of_program);
  return type == ComputeType::s64 ? "i64" : type == ComputeType::f64 ? "double" : "float";
}

// Integers compare exactly as they are, which is far cheaper than in f64.
const char* comparison_of_integers(const Step& step, const EpilogueKey& key) {
  using enum Operation;
  const char* symbol = step.operation == less         ? " < "
                       : step.operation == less_equal ? " <= "
                       : step.operation == equal      ? " == "
                       : step.operation == not_equal  ? " != "
                                                      : nullptr;
  const auto is_integer_source = [&](int operand) {
    const Step& earlier = key.steps[step.operands[operand]];
    return earlier.operation == source && is_integer(key.sources[earlier.operands[0]].type);
  };
  return symbol != nullptr && is_integer_source(0) && is_integer_source(1) ? symbol : nullptr;
}

std::string expression_of(const Step& step, const EpilogueKey& key) {
  const char* scalar = scalar_of(step, key.compute_type);
  if (const char* symbol = comparison_of_integers(step, key))
    return text("float(source", key.steps[step.operands[0]].operands[0], symbol, "source",
                key.steps[step.operands[1]].operands[0], ')');
  switch (step.operation) {
    case Operation::sum: return text(scalar, "(sum)");
    case Operation::second_sum: return text(scalar, "(second)");
    case Operation::zero: return text(scalar, "(0)");
    case Operation::number: return text("numbers[", step.operands[0], "].as<", scalar, ">()");
    case Operation::source: return text("widened<", scalar, ">(source", step.operands[0], ')');
    default: break;
  }
  std::string call = text("evaluate<Operation(", int(step.operation), "), ", scalar, ">(");
  for (int i = 0; i < operand_count(step.operation); ++i) call += text(i != 0 ? ", v" : "v", step.operands[i]);
  return call + ')';
}

Factor factor_of(double value, ComputeType type) {
  if (type == ComputeType::s64) return {.s64 = i64(value)};
  return type == ComputeType::f64 ? Factor{.f64 = value} : Factor{.f32 = float(value)};
}

std::size_t offset_of_numbers(const EpilogueProgram& program) {
  return std::max<std::size_t>(program.sources.size(), 1) * sizeof(StridedView);
}

// All the results have the widest type among them.
std::string results_text(const EpilogueKey& key) {
  if (key.results.empty()) return text(scalar_of(key.steps.back(), key.compute_type), "(v", key.steps.size() - 1, ')');
  const bool in_f64 = std::ranges::any_of(key.results, [&](int step) { return key.steps[step].in_f64; });
  const char* scalar = scalar_of({.operation = Operation::zero, .in_f64 = in_f64}, key.compute_type);
  std::string values;
  for (const int step : key.results) values += text(values.empty() ? "" : ", ", scalar, "(v", step, ')');
  return text("Results<", scalar, ", ", key.results.size(), ">{{", values, "}}");
}

std::string type_text(const EpilogueKey& key) {
  std::string type = "Fused<Steps";
  for (std::size_t i = 0; i < key.sources.size(); ++i) {
    const auto [dtype, varies, is_index] = key.sources[i];
    type += text(", Source<", i, ", DType::", name_of(dtype), ", Varies(", int(varies), is_index ? "), true>" : ")>");
  }
  if (key.sinks.empty()) return type + '>';
  type = "WithSinks<" + type + '>';
  for (std::size_t i = 0; i < key.sinks.size(); ++i) {
    const auto [kind, result, dtype, layout, aligned, scattered, reduced] = key.sinks[i];
    type += text(std::boolalpha, ",\n    SinkType<", i, ", SinkKind(", int(kind), "), ", result,
                 ", DType::", name_of(dtype), ", Layout(", int(layout), "), ", aligned, ", Axis(", int(scattered),
                 "), Axis(", int(reduced), ")>");
  }
  return type + '>';
}

}  // namespace

EpilogueKey epilogue_key(const EpilogueProgram& program, const LaunchPlan& plan) {
  if (program.steps.empty()) return {};
  EpilogueKey key{program.steps, {}, program.compute_type, program.results};
  const auto matrices = std::ranges::count_if(program.sources, [&](const MatrixBatch& source) {
    const MatrixBatch seen = as_seen_by_epilogue(source, plan);
    return varies_by_row(seen, plan) && seen.column_stride != 0;
  });
  for (const MatrixBatch& source : program.sources)
    key.sources.push_back({source.dtype, variation_of(as_seen_by_epilogue(source, plan), plan, matrices),
                           program.is_index(key.sources.size())});
  for (std::size_t i = 0; i < program.sinks.size(); ++i) key.sinks.push_back(sink_spec(program, i, plan));
  return key;
}

EpilogueText epilogue_text(const EpilogueKey& key) {
  if (key.steps.empty()) return {"using Epilogue = Identity;\n", ""};
  std::string code = text("struct Steps {\n  static constexpr int number_count = ",
                          std::ranges::count(key.steps, Operation::number, &Step::operation),
                          ";\n  ESTOC_DEVICE static auto apply(auto sum, auto second, const Factor* numbers");
  for (std::size_t i = 0; i < key.sources.size(); ++i) code += text(", auto source", i);
  code += ") {\n";
  for (std::size_t i = 0; i < key.steps.size(); ++i)
    code += text("    const auto v", i, " = ", expression_of(key.steps[i], key), ";\n");
  code += text("    return ", results_text(key), ";\n  }\n};\nusing Epilogue = ", type_text(key), ";\n");
  return {code, text("_epilogue", std::hex, u32(std::hash<std::string>{}(code)))};
}

void fill_epilogue_arguments(EpilogueArguments& arguments, const Problem& problem, const LaunchPlan& plan,
                             char* workspace, TensorMapEncoder& encoder) {
  const EpilogueProgram& program = problem.epilogue;
  char* bytes = arguments.bytes;
  for (std::size_t i = 0; i < program.sinks.size(); ++i, bytes += sizeof(SinkArgument)) {
    const SinkArgument sink = SinkBinder(plan, problem, workspace, encoder).argument(i, sink_spec(program, i, plan));
    std::memcpy(bytes, &sink, sizeof sink);
  }
  for (std::size_t i = 0; i < program.sources.size(); ++i) {
    const StridedView view = epilogue_view(program.sources[i], problem, plan);
    std::memcpy(bytes + i * sizeof view, &view, sizeof view);
  }
  for (const Step& step : program.steps) {
    if (step.operation != Operation::number) continue;
    const Factor factor = factor_of(program.numbers[step.operands[0]], compute_type_of(step, program.compute_type));
    std::memcpy(bytes + offset_of_numbers(program) + step.operands[0] * sizeof factor, &factor, sizeof factor);
  }
}

int epilogue_bytes(const EpilogueProgram& program) {
  if (program.steps.empty()) return 1;
  return int(offset_of_numbers(program) + std::max<std::size_t>(program.numbers.size(), 1) * sizeof(Factor));
}

}  // namespace estoc::detail
