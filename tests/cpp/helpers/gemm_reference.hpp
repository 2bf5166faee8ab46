#pragma once

#include <limits>

#include <estoc/core/view.hpp>

#include "support.hpp"

namespace estoc::test {

// A batch of host matrices of small random integers. `padding` extends the leading dimension, and the first matrix
// starts `offset` elements into the buffer.
template <class T, Layout layout> struct HostMatrices {
  std::vector<T> buffer;
  Matrix<T, layout> shape;
  i64 offset;

  HostMatrices(i64 batches, i64 rows, i64 columns, i64 padding, i64 first, unsigned seed) : offset(first) {
    const i64 pitch = (layout == Layout::row_major ? columns : rows) + padding;
    shape = Matrix<T, layout>{nullptr, rows, columns, pitch}.batched(batches);
    buffer = random_integers<T>(offset + batches * shape.batch_stride + 1, seed);
  }

  [[nodiscard]] Matrix<T, layout> at(T* memory) const {
    Matrix<T, layout> matrix = shape;
    matrix.data = memory + offset;
    if (matrix.batches == 1) matrix.batch_stride = 0;
    return matrix;
  }
  Matrix<T, layout> view() { return at(buffer.data()); }

  // Poisons only the matrices' elements. The gaps keep their values, so that a stray write shows.
  void poison() {
    for_each([&](Coordinate at) { view()[at] = T(std::numeric_limits<float>::quiet_NaN()); });
  }

  template <class Visit> void for_each(Visit visit) const {
    for (int batch = 0; batch < shape.batches; ++batch)
      for (int row = 0; row < shape.rows; ++row)
        for (int column = 0; column < shape.columns; ++column) visit(Coordinate{batch, row, column});
  }
};

template <class T> std::vector<float> as_floats(const std::vector<T>& values) { return {values.begin(), values.end()}; }

// The whole buffer of d as it must be after d = epilogue(a * b).
template <class A, class B, class D, class Epilogue>
std::vector<float> expected_buffer(A& a, B& b, D d, Epilogue epilogue) {
  const auto left = a.view();
  const auto right = b.view();
  d.for_each([&](Coordinate at) {
    double sum = 0;
    for (int k = 0; k < left.columns; ++k)
      sum += double(left[{at.batch, at.row, k}]) * double(right[{at.batch, k, at.column}]);
    auto& element = d.view()[at];
    element = std::remove_reference_t<decltype(element)>(epilogue(float(sum), at));
  });
  return as_floats(d.buffer);
}

}  // namespace estoc::test
