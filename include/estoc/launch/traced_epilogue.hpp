// Host only: an epilogue that the Python package has traced.
#pragma once

#include <string>

#include <estoc/launch/epilogue_program.hpp>

namespace estoc::detail {

// The steps compute one column of the narrowest value at a time. A value with twice as many columns is split in two.
enum class Split { none, halves, pairs };
enum class Part { whole, left, right, even, odd };

constexpr Split split_of(Part part) {
  return part == Part::whole ? Split::none : part == Part::left || part == Part::right ? Split::halves : Split::pairs;
}
constexpr bool is_second(Part part) { return part == Part::right || part == Part::odd; }
constexpr Part part_of(Split split, bool second) {
  if (split == Split::none) return Part::whole;
  return split == Split::halves ? (second ? Part::right : Part::left) : second ? Part::odd : Part::even;
}

struct TracedResult {
  enum class Over { axes, all_but_channels, everything };

  std::string name;  // for messages
  SinkKind kind = SinkKind::store;
  Split split = Split::none;
  int steps[2] = {};       // of its parts
  Over over = Over::axes;  // what a reduction runs over
  std::vector<int> axes{};
  // A quantized result has a partner with the same steps, which holds its scales.
  int partner = 0;
  bool holds_scales = false;
  Tensor array{};
  bool is_new = false;  // like CallKind's `d_is_new`
};

// In its steps `sum` stands for the value before the activation, and `source` indexes `arrays`. The second operand of
// those two, and of `column`, is a Part.
struct TracedEpilogue {
  std::vector<Step> steps;
  std::vector<double> numbers;
  std::vector<std::pair<std::string, Tensor>> arrays;  // the names serve only in messages
  std::vector<TracedResult> results{};                 // with none, the last step goes to the call's d

  // How the steps read an array, or with -1 the product. Empty if in more than one way.
  [[nodiscard]] std::optional<Split> split_of_input(int array) const {
    std::optional<Split> found;
    for (const Step& step : steps) {
      if (array < 0 ? step.operation != Operation::sum
                    : step.operation != Operation::source || step.operands[0] != array)
        continue;
      if (found && found != split_of(Part(step.operands[1]))) return std::nullopt;
      found = split_of(Part(step.operands[1]));
    }
    return found.value_or(Split::none);
  }
};

}  // namespace estoc::detail
