#include "jit/epilogue_source.hpp"

#include <cstring>

#include <estoc/launch/binder.hpp>
#include <estoc/launch/layout_info.hpp>

namespace estoc::detail {
namespace {

// A tile's rows can lie in several images.
bool varies_by_row(const MatrixBatch& source, const LaunchPlan& plan) {
  return source.row_stride != 0 || (plan.kernel.conv.result_per_image && source.batch_strides[0] != 0);
}

// Only one matrix of 16-bit values has registers to be read in vectors.
Varies variation_of(const MatrixBatch& source, const LaunchPlan& plan, bool is_only_matrix) {
  const Varies best = plan.best_source_access;
  if (!varies_by_row(source, plan)) return source.column_stride == 0 ? Varies::never : Varies::by_column;
  if (source.column_stride == 0) return Varies::by_row;
  const int bytes = size_of(source.dtype);
  if (best == Varies::both_ways || source.columns % 2 != 0 || !is_aligned(source, Layout::row_major, 2 * bytes))
    return Varies::both_ways;
  const bool has_vectors = bytes == 2 && source.columns % 8 == 0 && is_aligned(source, Layout::row_major);
  return has_vectors && is_only_matrix ? best : Varies::in_pairs;
}

ComputeType compute_type_of(const Step& step, ComputeType of_program) {
  return step.in_f64 ? ComputeType::f64 : of_program;
}

const char* scalar_of(const Step& step, ComputeType of_program) {
  const ComputeType type = compute_type_of(step, of_program);
  return type == ComputeType::s64 ? "i64" : type == ComputeType::f64 ? "double" : "float";
}

std::string expression_of(const Step& step, const char* scalar) {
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

}  // namespace

EpilogueKey epilogue_key(const EpilogueProgram& program, const LaunchPlan& plan) {
  if (program.steps.empty()) return {};
  EpilogueKey key{program.steps, {}, program.compute_type};
  const auto matrices = std::ranges::count_if(program.sources, [&](const MatrixBatch& source) {
    const MatrixBatch seen = as_seen_by_epilogue(source, plan);
    return varies_by_row(seen, plan) && seen.column_stride != 0;
  });
  for (const MatrixBatch& source : program.sources)
    key.sources.push_back({source.dtype, variation_of(as_seen_by_epilogue(source, plan), plan, matrices == 1)});
  return key;
}

EpilogueText epilogue_text(const EpilogueKey& key) {
  if (key.steps.empty()) return {"using Epilogue = Identity;\n", ""};
  std::string code = text(
      "struct Steps {\n  using Scalar = ", scalar_of(key.steps.back(), key.compute_type),
      ";\n  static constexpr int number_count = ", std::ranges::count(key.steps, Operation::number, &Step::operation),
      ";\n  ESTOC_DEVICE static Scalar apply(auto sum, auto second, const Factor* numbers");
  for (std::size_t i = 0; i < key.sources.size(); ++i) code += text(", auto source", i);
  code += ") {\n";
  for (std::size_t i = 0; i < key.steps.size(); ++i)
    code += text("    const auto v", i, " = ", expression_of(key.steps[i], scalar_of(key.steps[i], key.compute_type)),
                 ";\n");
  code += text("    return v", key.steps.size() - 1, ";\n  }\n};\nusing Epilogue = Fused<Steps");
  for (std::size_t i = 0; i < key.sources.size(); ++i)
    code +=
        text(", Source<", i, ", DType::", name_of(key.sources[i].type), ", Varies(", int(key.sources[i].varies), ")>");
  code += ">;\n";
  return {code, text("_epilogue", std::hex, u32(std::hash<std::string>{}(code)))};
}

void fill_epilogue_arguments(EpilogueArguments& arguments, const Problem& problem, const LaunchPlan& plan) {
  const EpilogueProgram& program = problem.epilogue;
  for (std::size_t i = 0; i < program.sources.size(); ++i) {
    const StridedView view = epilogue_view(program.sources[i], problem, plan);
    std::memcpy(arguments.bytes + i * sizeof view, &view, sizeof view);
  }
  for (const Step& step : program.steps) {
    if (step.operation != Operation::number) continue;
    const Factor factor = factor_of(program.numbers[step.operands[0]], compute_type_of(step, program.compute_type));
    std::memcpy(arguments.bytes + offset_of_numbers(program) + step.operands[0] * sizeof factor, &factor,
                sizeof factor);
  }
}

int epilogue_bytes(const EpilogueProgram& program) {
  if (program.steps.empty()) return 1;
  return int(offset_of_numbers(program) + std::max<std::size_t>(program.numbers.size(), 1) * sizeof(Factor));
}

}  // namespace estoc::detail
