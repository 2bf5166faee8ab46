// Interprets an epilogue program over one tile of accumulators, a step at a time, and stores the results.
#pragma once

#include "device/cpu/strided.hpp"

namespace estoc::detail::cpu {

// For one product of a batch.
struct EpilogueArrays {
  Strided d;
  Strided sources[EpilogueProgram::max_sources];
  Strided sinks[2 * max_results];

  EpilogueArrays() = default;
  EpilogueArrays(const Problem& problem, i64 batch, bool transposed);
};

class Epilogue {
 public:
  // `pitch` is the length of a row of accumulators. With a gate its right half holds the `second_sum`s.
  Epilogue(const EpilogueProgram& program, i64 pitch);

  [[nodiscard]] i64 pitch() const { return pitch_; }
  [[nodiscard]] i64 scratch_bytes() const;

  // `Acc` is float, double, u32 or, for long sums of integers, i64. The accumulators are overwritten.
  template <class Acc> void store(const EpilogueArrays& arrays, const Block& block, Acc* acc, void* scratch) const;

 private:
  // alpha * sum + beta * source, which needs no interpreter.
  struct Linear {
    double alpha = 1, beta = 0;
    std::optional<int> source{};
  };

  static std::optional<Linear> as_linear(const EpilogueProgram& program);

  template <class Value, class Acc>
  void store_as(const EpilogueArrays& arrays, const Block& block, Acc* acc, Value* scratch) const;
  template <class Value> void store_linear(const EpilogueArrays& arrays, const Block& block, Value* acc) const;
  template <class Value, class Acc>
  void interpret(const EpilogueArrays& arrays, const Block& block, const Acc* acc, Value* scratch) const;

  template <class Value> void store_results(const EpilogueArrays& arrays, const Block& block, Value* steps) const;

  const EpilogueProgram& program_;
  std::optional<Linear> linear_;
  i64 pitch_;
  bool has_f64_steps_;  // then all values are doubles, and those of the other steps are rounded to floats
};

}  // namespace estoc::detail::cpu
