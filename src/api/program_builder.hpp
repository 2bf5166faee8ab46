// Appends to an epilogue's program. A value is the index of its step.
#pragma once

#include <cmath>

#include <estoc/launch/gemm_checks.hpp>
#include <estoc/launch/traced_epilogue.hpp>

namespace estoc::detail {

class ProgramBuilder {
 public:
  // Values that an accumulator is multiplied by. They stay apart, since their product may be out of range where the
  // result is not.
  struct Factors {
    int values[6]{};
    int count = 0;

    void add(int value) { values[count++] = value; }
  };

  explicit ProgramBuilder(Problem& problem) : program_(problem.epilogue), m_(problem.m()), n_(problem.n()) {
    program_.steps.reserve(16);
    program_.numbers.reserve(4);
  }

  int append(const Step& step) {
    program_.steps.push_back(step);
    return int(program_.steps.size()) - 1;
  }

  int apply(Operation operation, int x = 0, int y = 0, int z = 0) { return append({operation, {x, y, z}}); }

  int scaled(int x, const Factors& factors) {
    const auto& [values, count] = factors;
    if (count % 2 != 0) x = apply(Operation::multiply, values[0], x);
    for (int i = count % 2; i < count; i += 2) x = apply(Operation::scale, x, values[i], values[i + 1]);
    return x;
  }

  int number(double value) {
    program_.numbers.push_back(value);
    return apply(Operation::number, int(program_.numbers.size()) - 1);
  }

  // The factors for a number: none for 1, and two for a number outside f32's normal range.
  Factors factors(double value) {
    Factors factors;
    const bool splits =
        program_.compute_type == ComputeType::f32 && std::isnormal(value) && !std::isnormal(float(value));
    const double root = splits ? std::sqrt(std::abs(value)) : 1;
    if (splits) factors.add(number(root));
    if (value != 1) factors.add(number(value / root));
    return factors;
  }

  // With the result's extents.
  [[nodiscard]] MatrixBatch part_of(MatrixBatch matrix, Part part) const {
    const i64 first_column = part == Part::right ? n_ : part == Part::odd ? 1 : 0;
    matrix.data += first_column * matrix.column_stride * size_of(matrix.dtype);
    if (split_of(part) == Split::pairs) matrix.column_stride *= 2;
    matrix.rows = m_;
    matrix.columns = n_;
    return matrix;
  }

  int source(const MatrixBatch& matrix, Part part = Part::whole) {
    program_.sources.push_back(part_of(matrix, part));
    return apply(Operation::source, int(program_.sources.size()) - 1);
  }

  int index(const MatrixBatch& matrix, Part part) {
    if (program_.sources.size() < EpilogueProgram::max_sources) program_.index_sources |= 1U << program_.sources.size();
    return source(matrix, part);
  }

 private:
  EpilogueProgram& program_;
  i64 m_, n_;
};

}  // namespace estoc::detail
