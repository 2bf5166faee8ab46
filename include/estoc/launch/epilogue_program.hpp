// Host only: all that a call does to a sum, as one list of steps. The CPU interprets it; for a GPU it becomes a
// functor.
#pragma once

#include <vector>

#include <estoc/epilogue/operation.hpp>
#include <estoc/launch/matrix_batch.hpp>

namespace estoc::detail {

// What the steps compute in: float, double or i64. An integer result passes through no float unless it has to.
enum class ComputeType { f32, f64, s64 };

struct Step {
  Operation operation;
  int operands[3] = {};  // earlier steps; for `number` and `source`, the first is an index into those
  bool in_f64 = false;   // although the program's other steps are in f32

  bool operator==(const Step&) const = default;
};

struct EpilogueProgram {
  static constexpr int max_sources = 20, max_steps = 512;

  std::vector<Step> steps;           // the last is the result; with none, the sum itself is
  std::vector<double> numbers;       // they change without a new kernel
  std::vector<MatrixBatch> sources;  // each has the result's extents, and strides of 0 where it is broadcast
  ComputeType compute_type = ComputeType::f32;
  bool gated = false;  // b has twice the result's columns: column j has the sums of b's columns j and j + N
};

}  // namespace estoc::detail
