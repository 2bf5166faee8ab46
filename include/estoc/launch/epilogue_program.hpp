// Host only: all that a call does to a sum, as one list of steps and the sinks of their results. The CPU interprets it;
// for a GPU it becomes a functor.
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

struct Sink {
  SinkKind kind;
  int result;  // the first of the program's results that it takes
  DType type;  // that it rounds to
  // With the result's extents. A reduction's strides are 0 just where it reduces, and pairs count as one element.
  MatrixBatch array;
  MatrixBatch scales{};  // if it quantizes
  // On the CPU, once `array` holds partial results: the axis along which each covers `extent` elements.
  Axis reduced = Axis::none;
  int extent = 1;
};

struct EpilogueProgram {
  static constexpr int max_sources = 20, max_steps = 512;

  std::vector<Step> steps;           // with none, the result is the sum itself
  std::vector<double> numbers;       // they change without a new kernel
  std::vector<MatrixBatch> sources;  // each has the result's extents, and strides of 0 where it is broadcast
  ComputeType compute_type = ComputeType::f32;
  // With either, b has twice the result's columns. Column j has the sums of b's columns j and j + N, or 2j and 2j + 1.
  bool gated = false, interleaved = false;
  u32 index_sources = 0;  // a bit for each that is a row() or a column(); see `index_origin`

  // Without sinks there are no `results`, and the last step goes to d.
  std::vector<int> results{};  // steps
  std::vector<Sink> sinks{};
  bool stores_d = true;  // the first result; otherwise d only has the extents
  DType partial_type = DType::f32;
  bool scatters = false;  // each sink that keeps the rows places them by `out_rows`
  Indices out_rows{};

  [[nodiscard]] bool takes_two_columns() const { return gated || interleaved; }
  [[nodiscard]] bool is_index(std::size_t source) const { return (index_sources >> source & 1) != 0; }
};

}  // namespace estoc::detail
