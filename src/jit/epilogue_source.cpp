#include "jit/epilogue_source.hpp"

#include <bit>
#include <cstddef>

#include <estoc/op/gemm_launch.hpp>

namespace estoc::detail {
namespace {

MatrixBatch as_seen(const MatrixBatch& source, const GemmPlan& plan) {
  return !plan.finishes && swaps_operands(plan.kernel) ? transposed(source) : source;
}

Varies variation_of(const MatrixBatch& source, const GemmPlan& plan, bool is_only_matrix) {
  if (source.row_stride == 0) return source.column_stride == 0 ? Varies::never : Varies::by_column;
  if (source.column_stride == 0) return Varies::by_row;
  const KernelSpec& kernel = plan.kernel;
  const bool starts_anywhere = kernel.variant.ragged == Ragged::m && swaps_operands(kernel);
  const bool pairs = !plan.finishes && kernel.uses_wgmma() && !starts_anywhere && source.columns % 2 == 0 &&
                     has_aligned_lines(source, Layout::row_major, 2 * size_of(source.dtype));
  if (!pairs) return Varies::both_ways;
  const Geometry g = geometry_of(kernel);
  if (size_of(source.dtype) != 2 || !g.strip.reads_pieces() || source.columns % 8 != 0 ||
      !has_aligned_lines(source, Layout::row_major) || !is_only_matrix)
    return Varies::in_pairs;
  return g.spare_registers ? Varies::held : Varies::in_pieces;
}

std::string expression_of(const Step& step) {
  switch (step.operation) {
    case Operation::sum: return "sum";
    case Operation::second_sum: return "second";
    case Operation::constant:
      return text("Scalar(reinterpret_bits<double>(", std::bit_cast<u64>(step.constant), "ULL))");
    case Operation::number: return text("numbers[", step.operands[0], "].as<Scalar>()");
    case Operation::source: return text("sources[", step.operands[0], ']');
    default: break;
  }
  std::string call = text("evaluate<Operation(", int(step.operation), ")>(");
  for (int i = 0; i < operand_count(step.operation); ++i) call += text(i != 0 ? ", v" : "v", step.operands[i]);
  return call + ')';
}

Factor factor_of(double value, Scaling scaling) {
  if (scaling == Scaling::whole) return {.whole = i64(value)};
  return scaling == Scaling::f64 ? Factor{.f64 = value} : Factor{.f32 = float(value)};
}

}  // namespace

EpilogueKey epilogue_key(const EpilogueProgram& program, const GemmPlan& plan) {
  if (program.steps.empty()) return {};
  EpilogueKey key{program.steps, {}, program.scaling};
  const auto matrices = std::ranges::count_if(
      program.sources, [](const MatrixBatch& source) { return source.row_stride != 0 && source.column_stride != 0; });
  for (const MatrixBatch& source : program.sources)
    key.sources.push_back({source.dtype, variation_of(as_seen(source, plan), plan, matrices == 1)});
  return key;
}

EpilogueText epilogue_text(const EpilogueKey& key) {
  if (key.steps.empty()) return {"using Epilogue = Identity;\n", ""};
  constexpr const char* scalars[] = {"float", "double", "i64"};
  std::string code = text("struct Steps {\n  using Scalar = ", scalars[int(key.scaling)],
                          ";\n  ESTOC_DEVICE static Scalar apply(Scalar sum, Scalar second, const Factor* numbers, "
                          "const Scalar* sources) {\n");
  for (std::size_t i = 0; i < key.steps.size(); ++i)
    code += text("    const Scalar v", i, " = ", expression_of(key.steps[i]), ";\n");
  code += text("    return v", key.steps.size() - 1, ";\n  }\n};\nusing Epilogue = Fused<Steps");
  for (std::size_t i = 0; i < key.sources.size(); ++i)
    code +=
        text(", Source<", i, ", DType::", name_of(key.sources[i].type), ", Varies(", int(key.sources[i].varies), ")>");
  code += ">;\n";
  return {code, text("_epilogue", std::hex, u32(std::hash<std::string>{}(code)))};
}

void fill_epilogue_arguments(EpilogueArguments& arguments, const GemmProblem& problem, const GemmPlan& plan) {
  const EpilogueProgram& program = problem.epilogue;
  for (std::size_t i = 0; i < program.numbers.size(); ++i)
    arguments.numbers[i] = factor_of(program.numbers[i], program.scaling);
  for (std::size_t i = 0; i < program.sources.size(); ++i)
    arguments.sources[i] = view_of(as_seen(program.sources[i], plan), kernel_batches(problem).inner);
}

int epilogue_bytes(const EpilogueProgram& program) {
  if (program.steps.empty()) return 1;
  return int(offsetof(EpilogueArguments, sources) +
             std::max<std::size_t>(program.sources.size(), 1) * sizeof(StridedView));
}

}  // namespace estoc::detail
