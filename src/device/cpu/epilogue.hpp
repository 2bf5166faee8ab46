// Runs a program over one tile of the microkernel's sums, a step at a time, and stores the results.
#pragma once

#include "device/cpu/strided.hpp"

namespace estoc::detail::cpu {

// For one product of a batch.
struct EpilogueArrays {
  Strided d;
  Strided sources[EpilogueProgram::most_sources];
};

class Epilogue {
 public:
  // `pitch` is the length of a row of sums. In a gated product the second sums are its right half.
  Epilogue(const EpilogueProgram& program, i64 pitch);

  [[nodiscard]] i64 pitch() const { return pitch_; }
  [[nodiscard]] i64 scratch_bytes() const;

  // `Sum` is float, double, u32 or, for long sums of integers, i64. The sums are overwritten.
  template <class Sum> void store(const EpilogueArrays& arrays, const Block& block, Sum* sums, void* scratch) const;

 private:
  // alpha * sum + beta * source, which needs no interpreter.
  struct Linear {
    double alpha = 1, beta = 0;
    std::optional<int> source{};
  };

  static std::optional<Linear> as_linear(const EpilogueProgram& program);

  template <class Value, class Sum>
  void store_as(const EpilogueArrays& arrays, const Block& block, Sum* sums, Value* scratch) const;
  template <class Value> void store_linear(const EpilogueArrays& arrays, const Block& block, Value* sums) const;
  template <class Value, class Sum>
  Value* interpret(const EpilogueArrays& arrays, const Block& block, const Sum* sums, Value* scratch) const;

  const EpilogueProgram& program_;
  std::optional<Linear> linear_;
  i64 pitch_;
  bool has_f64_steps_;  // then all values are doubles, and those of the other steps are rounded to floats
};

}  // namespace estoc::detail::cpu
