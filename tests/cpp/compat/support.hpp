// CUTLASS's tensors, checked through estoc's own.
#pragma once

#include <cutlass/util/host_tensor.h>
#include <gtest/gtest.h>

#include <estoc/host/testing.hpp>

namespace estoc::test {

// A batch of matrices in a layout of CUTLASS's, `gap` elements apart. All of its memory starts as poison.
template <class T, class Layout> struct CompatBatch {
  cutlass::HostTensor<T, Layout> tensor;
  T* data;
  int rows, columns, batches;
  i64 stride;

  CompatBatch(int row_count, int column_count, int batch_count = 1, int gap = 0)
      : tensor({row_count, column_count}, false),
        rows(row_count),
        columns(column_count),
        batches(batch_count),
        stride(tensor.capacity() + gap) {
    tensor.reserve(stride * batches);
    data = tensor.host_data();
    poison(row_major(data, batches, stride));
  }

  decltype(auto) operator[](Coordinate at) const {
    return element(data, at.batch * stride + tensor.layout()({at.row, at.column}));
  }

  cutlass::TensorRef<T, Layout> to_device() {
    tensor.sync_device();
    return tensor.device_ref();
  }

  // Also checks that the gaps are as they were.
  void expect_on_device(const CompatBatch& expected) {
    tensor.sync_host();
    EXPECT_EQ(compare(*this, expected).message, "");
    for (i64 batch = 0; batch < batches; ++batch) {
      const i64 gap = batch * stride + tensor.capacity();
      EXPECT_EQ(std::memcmp(data + gap, expected.data + gap, (stride - tensor.capacity()) * sizeof(T)), 0);
    }
  }
};

// The matrices of an operator, and its expected result.
template <class Gemm> struct CompatProblem {
  cutlass::gemm::GemmCoord size;
  int batches = 1;
  int c_gap = 5;  // by default, the later matrices of C are misaligned
  CompatBatch<typename Gemm::ElementA, typename Gemm::LayoutA> a{size.m(), size.k(), batches, 16};
  CompatBatch<typename Gemm::ElementB, typename Gemm::LayoutB> b{size.k(), size.n(), batches, 32};
  using Result = CompatBatch<typename Gemm::ElementD, typename Gemm::LayoutD>;
  Result c{size.m(), size.n(), batches, c_gap}, d{size.m(), size.n(), batches, 8},
      expected{size.m(), size.n(), batches, 8};

  template <class Epilogue> void prepare(Epilogue epilogue) {
    fill_integers(a, 1);
    fill_integers(b, 2);
    fill_integers(c, 3);
    reference_gemm(a, b, expected, epilogue);
  }
  void prepare(double alpha, double beta) {
    prepare([&](double sum, Coordinate at) { return alpha * sum + beta * float(c[at]); });
  }
};

// An array on the device, with a value for each of some problems.
template <class Problems, class Value> auto array_on_device(Problems& problems, Value value) {
  std::vector<decltype(value(problems[0]))> values;
  values.reserve(problems.size());
  for (auto& problem : problems) values.push_back(value(problem));
  cutlass::DeviceAllocation<decltype(value(problems[0]))> array(values.size());
  array.copy_from_host(values.data());
  return array;
}

}  // namespace estoc::test
