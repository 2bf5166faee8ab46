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

}  // namespace estoc::test
