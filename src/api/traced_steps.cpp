#include "api/traced_steps.hpp"

namespace estoc::detail {
namespace {

std::vector<bool> needed_steps(const TracedEpilogue& traced) {
  const std::vector<Step>& steps = traced.steps;
  std::vector<bool> needed(steps.size());
  needed.back() = traced.results.empty();
  for (const TracedResult& result : traced.results)
    needed[result.steps[0]] = needed[result.steps[result.split != Split::none ? 1 : 0]] = true;
  for (std::size_t i = steps.size(); i-- > 0;)
    for (int j = 0; needed[i] && j < operand_count(steps[i].operation); ++j) needed[steps[i].operands[j]] = true;
  return needed;
}

void check_traced_results(const TracedEpilogue& traced) {
  const std::vector<TracedResult>& results = traced.results;
  if (results.size() > max_results)
    raise<ArgumentError>("epilogue has ", results.size(), " results, but at most ", max_results,
                         " can be fused; compute some afterwards");
  for (const TracedResult& result : results) {
    const auto is_index = [](int index, const auto& list) { return index >= 0 && index < int(list.size()); };
    const bool has_partner = is_index(result.partner, results) && results[result.partner].kind == SinkKind::quantize &&
                             results[result.partner].holds_scales != result.holds_scales &&
                             results[result.partner].split == result.split;
    if (!is_index(result.steps[0], traced.steps) || !is_index(result.steps[1], traced.steps) ||
        (result.kind == SinkKind::quantize ? !has_partner : result.holds_scales))
      raise<ArgumentError>(result.name, " names a step or a result that the epilogue lacks; trace it again");
  }
}

}  // namespace

void check_traced(const TracedEpilogue& traced) {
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
    if (operand_count(step.operation) == 0) check_index(step.operands[1], int(Part::odd) + 1, "parts");
    for (int j = 0; j < operand_count(step.operation); ++j) check_index(step.operands[j], i, "earlier steps");
  }
  if (!traced.split_of_input(-1))
    raise<ArgumentError>("epilogue reads the product's columns in two ways; use halves or pairs, not both");
  check_traced_results(traced);
}

std::vector<int> append_traced(const TracedEpilogue& traced, const EpilogueSources& sources, ProgramBuilder& builder,
                               const std::function<int(Part)>& append_argument) {
  const std::vector<bool> needed = needed_steps(traced);
  std::vector<int> values(traced.steps.size());
  std::optional<int> arguments[2];
  const auto append = [&](const Step& step) {
    const auto part = Part(step.operands[1]);
    switch (step.operation) {
      case Operation::sum: {
        std::optional<int>& argument = arguments[is_second(part) ? 1 : 0];
        return argument ? *argument : argument.emplace(append_argument(part));
      }
      case Operation::number: return builder.number(traced.numbers[step.operands[0]]);
      case Operation::source: {
        const auto& [name, array] = traced.arrays[step.operands[0]];
        return builder.source(sources.traced(name, array, part), part);
      }
      case Operation::row:
      case Operation::column: return builder.index(sources.index(step.operation, part), part);
      default: break;
    }
    Step moved{step.operation};
    for (int j = 0; j < operand_count(step.operation); ++j) moved.operands[j] = values[step.operands[j]];
    return builder.append(moved);
  };
  for (std::size_t i = 0; i < values.size(); ++i)
    if (needed[i]) values[i] = append(traced.steps[i]);
  return values;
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
