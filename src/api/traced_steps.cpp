#include "api/traced_steps.hpp"

namespace estoc::detail {
namespace {

void check_steps(const TracedEpilogue& traced) {
  if (traced.steps.empty()) raise<ArgumentError>("epilogue has no steps; its last step must be its result");
  for (std::size_t i = 0; i < traced.steps.size(); ++i) {
    const Step& step = traced.steps[i];
    const auto check_index = [&](int index, std::size_t count, const char* what) {
      if (index < 0 || std::size_t(index) >= count)
        raise<ArgumentError>("step ", i, " of epilogue has the operand ", index, ", but there are ", count, " ", what,
                             "; it must be an index into those");
    };
    if (operand_count(step.operation) < 0 || step.operation == Operation::second_sum)
      raise<ArgumentError>("step ", i, " of epilogue has the operation ", int(step.operation),
                           ", which a traced function cannot use; trace it again with this version of estoc");
    if (step.operation == Operation::number) check_index(step.operands[0], traced.numbers.size(), "numbers");
    if (step.operation == Operation::source) check_index(step.operands[0], traced.arrays.size(), "arrays");
    for (int j = 0; j < operand_count(step.operation); ++j) check_index(step.operands[j], i, "earlier steps");
  }
}

std::vector<bool> needed_steps(const std::vector<Step>& steps) {
  std::vector<bool> needed(steps.size());
  needed.back() = true;
  for (std::size_t i = steps.size(); i-- > 0;)
    for (int j = 0; needed[i] && j < operand_count(steps[i].operation); ++j) needed[steps[i].operands[j]] = true;
  return needed;
}

}  // namespace

int append_traced(const TracedEpilogue& traced, const EpilogueSources& sources, ProgramBuilder& builder,
                  const std::function<int()>& append_argument) {
  check_steps(traced);
  std::vector<MatrixBatch> arrays;
  arrays.reserve(traced.arrays.size());
  for (const auto& [name, array] : traced.arrays) arrays.push_back(sources.traced(name, array));

  const std::vector<bool> needed = needed_steps(traced.steps);
  std::vector<int> values(traced.steps.size());
  std::optional<int> argument;
  const auto append = [&](const Step& step) {
    switch (step.operation) {
      case Operation::sum: return argument ? *argument : argument.emplace(append_argument());
      case Operation::number: return builder.number(traced.numbers[step.operands[0]]);
      case Operation::source: return builder.source(arrays[step.operands[0]]);
      default: break;
    }
    Step moved{step.operation};
    for (int j = 0; j < operand_count(step.operation); ++j) moved.operands[j] = values[step.operands[j]];
    return builder.append(moved);
  };
  for (std::size_t i = 0; i < values.size(); ++i)
    if (needed[i]) values[i] = append(traced.steps[i]);
  return values.back();
}

void check_limits(const EpilogueProgram& program) {
  const auto check = [](std::size_t count, int limit, const char* what, const char* remedy) {
    if (count > std::size_t(limit))
      raise<ArgumentError>("epilogue needs ", count, " ", what,
                           ", with those of the call's other arguments, but at most ", limit, " can be fused; ",
                           remedy);
  };
  check(program.steps.size(), EpilogueProgram::max_steps, "steps", "apply part of it to the result afterwards");
  check(program.sources.size(), EpilogueProgram::max_sources, "arrays", "combine some of its inputs beforehand");
}

}  // namespace estoc::detail
