#include "api/step_precision.hpp"

namespace estoc::detail {
namespace {

using enum Operation;

// A `function` is too slow in f64, so it always runs in the program's compute type.
enum class OperationKind { leaf, comparison, rounding, arithmetic, function };

OperationKind operation_kind(Operation operation) {
  switch (operation) {
    case sum:
    case second_sum:
    case zero:
    case number:
    case source:
    case row:
    case column: return OperationKind::leaf;
    case less:
    case less_equal:
    case equal:
    case not_equal: return OperationKind::comparison;
    case floor:
    case ceil:
    case round: return OperationKind::rounding;
    case negate:
    case abs:
    case relu:
    case leaky_relu:
    case add:
    case subtract:
    case multiply:
    case divide:
    case minimum:
    case maximum:
    case where:
    case scale: return OperationKind::arithmetic;
    case sqrt:
    case rsqrt:
    case exp:
    case exp2:
    case log:
    case sin:
    case cos:
    case erf:
    case tanh:
    case sigmoid:
    case gelu:
    case gelu_tanh:
    case silu:
    case hardswish:
    case logaddexp:
    case power: return OperationKind::function;
  }
  return OperationKind::function;
}

bool is_comparison(Operation operation) { return operation_kind(operation) == OperationKind::comparison; }
bool is_rounding(Operation operation) { return operation_kind(operation) == OperationKind::rounding; }

// What a value is computed from.
struct Origin {
  bool no_floats = false;  // only integers and numbers, by arithmetic
  bool has_s32 = false;    // or s64
  bool uniform = false;    // only numbers
};

// The condition of `where` does not reach the value.
int first_value_operand(const Step& step) { return step.operation == where ? 1 : 0; }

Origin origin_of(const Step& step, const std::vector<Origin>& earlier, const Problem& problem) {
  if (step.operation == zero || step.operation == number) return {.no_floats = true, .uniform = true};
  if (operation_kind(step.operation) == OperationKind::leaf) {
    const DType type =
        step.operation == source ? problem.epilogue.sources[step.operands[0]].dtype : sum_type(problem.input());
    return {.no_floats = is_integer(type), .has_s32 = is_integer(type) && size_of(type) >= 4};
  }
  if (operation_kind(step.operation) == OperationKind::function) return {};
  Origin all{.no_floats = true, .uniform = earlier[step.operands[0]].uniform};
  for (int i = first_value_operand(step); i < operand_count(step.operation); ++i) {
    const Origin& operand = earlier[step.operands[i]];
    all = {all.no_floats && operand.no_floats, all.has_s32 || operand.has_s32, all.uniform && operand.uniform};
  }
  if (is_comparison(step.operation)) return {.no_floats = true, .uniform = all.uniform};
  return all.no_floats ? all : Origin{};
}

bool needs_f64(const Step& step, const Origin& origin, const std::vector<Origin>& origins) {
  if (is_comparison(step.operation))
    return origin.uniform || origins[step.operands[0]].has_s32 || origins[step.operands[1]].has_s32;
  const bool may_cancel = step.operation == add || step.operation == subtract || is_rounding(step.operation);
  return may_cancel && (origin.has_s32 || origin.uniform);
}

}  // namespace

void mark_f64_steps(Problem& problem) {
  std::vector<Step>& steps = problem.epilogue.steps;
  if (steps.empty()) return;
  std::vector<Origin> origins;
  origins.reserve(steps.size());
  for (const Step& step : steps) origins.push_back(origin_of(step, origins, problem));

  const EpilogueProgram& program = problem.epilogue;
  const auto mark_result = [&](std::size_t step, DType type) {
    steps[step].in_f64 = steps[step].in_f64 || ((type == DType::s32 || type == DType::f64) && origins[step].has_s32);
  };
  if (program.stores_d) mark_result(program.results.empty() ? steps.size() - 1 : program.results[0], problem.d.dtype);
  for (const Sink& sink : program.sinks) mark_result(program.results[sink.result], sink.type);
  for (std::size_t i = steps.size(); i-- > 0;) {
    Step& step = steps[i];
    step.in_f64 = step.in_f64 || needs_f64(step, origins[i], origins);
    for (int j = first_value_operand(step); step.in_f64 && j < operand_count(step.operation); ++j) {
      Step& operand = steps[step.operands[j]];
      operand.in_f64 = operand.in_f64 || (origins[step.operands[j]].no_floats && !is_comparison(operand.operation));
    }
  }
}

}  // namespace estoc::detail
