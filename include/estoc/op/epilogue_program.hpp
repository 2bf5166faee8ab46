// Host only: all that a call does to a sum, as one list of steps. The CPU interprets it; for a GPU it becomes a
// functor.
#pragma once

#include <vector>

#include <estoc/epilogue/operation.hpp>
#include <estoc/op/matrix_batch.hpp>

namespace estoc::detail {

// What the steps compute in: float, double or i64. An integer result passes through no float unless it has to.
enum class Scaling { f32, f64, whole };

struct Step {
  Operation operation;
  int operands[3] = {};  // earlier steps; for `number` and `source`, the first is an index into those
  double constant = 0;

  // By bits, so that NaN finds its kernel again, and -0 does not find 0's.
  bool operator==(const Step& other) const {
    return operation == other.operation && std::ranges::equal(operands, other.operands) &&
           reinterpret_bits<u64>(constant) == reinterpret_bits<u64>(other.constant);
  }
};

struct EpilogueProgram {
  static constexpr int most_numbers = 16, most_sources = 20, most_steps = 256;

  std::vector<Step> steps;           // the last is the result; with none, the sum itself is
  std::vector<double> numbers;       // unlike constants, they change without a new kernel
  std::vector<MatrixBatch> sources;  // each has the result's extents, and strides of 0 where it is broadcast
  Scaling scaling = Scaling::f32;
  bool gated = false;  // b has twice the result's columns: column j has the sums of b's columns j and j + N
};

}  // namespace estoc::detail
