// Appends to an epilogue's program. A value is the index of its step.
#pragma once

#include <estoc/op/gemm_problem.hpp>

namespace estoc::detail {

class ProgramBuilder {
 public:
  static constexpr int one = -1;  // as a factor, it needs no step

  explicit ProgramBuilder(GemmProblem& problem) : program_(problem.epilogue), m_(problem.m()), n_(problem.n()) {
    program_.steps.reserve(16);
    program_.numbers.reserve(4);
  }

  int append(const Step& step) {
    program_.steps.push_back(step);
    return int(program_.steps.size()) - 1;
  }

  int apply(Operation operation, int x = 0, int y = 0) { return append({operation, {x, y}}); }
  int multiply(int x, int y) { return x == one ? y : y == one ? x : apply(Operation::multiply, x, y); }

  int number(double value) {
    program_.numbers.push_back(value);
    return apply(Operation::number, int(program_.numbers.size()) - 1);
  }
  int factor(double value) { return value == 1 ? one : number(value); }

  // As many of its columns as the result has.
  int source(const MatrixBatch& matrix, i64 first_column = 0) {
    MatrixBatch& part = program_.sources.emplace_back(matrix);
    part.data += first_column * part.column_stride * size_of(part.dtype);
    part.rows = m_;
    part.columns = n_;
    return apply(Operation::source, int(program_.sources.size()) - 1);
  }

 private:
  EpilogueProgram& program_;
  i64 m_, n_;
};

}  // namespace estoc::detail
