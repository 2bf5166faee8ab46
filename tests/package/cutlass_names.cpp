// A program written for CUTLASS.
#include <cutlass/gemm/device/gemm.h>
#include <cutlass/util/host_tensor.h>
#include <cutlass/util/reference/host/tensor_fill.h>

#include <iostream>

int main() try {
  using Layout = cutlass::layout::ColumnMajor;
  constexpr int m = 40, n = 24, k = 16;
  cutlass::HostTensor<float, Layout> a({m, k}), b({k, n}), d({m, n});
  cutlass::reference::host::TensorFillRandomUniform(a.host_view(), 1, 4, -4, 0);
  cutlass::reference::host::TensorFillRandomUniform(b.host_view(), 2, 4, -4, 0);
  cutlass::reference::host::TensorFill(d.host_view(), 0.5F);
  for (auto* tensor : {&a, &b, &d}) tensor->sync_device();

  cutlass::gemm::device::Gemm<float, Layout, float, Layout, float, Layout> gemm;
  const auto status = gemm({{m, n, k}, a.device_ref(), b.device_ref(), d.device_ref(), d.device_ref(), {1, 0}});
  d.sync_host();

  int wrong = 0;
  for (int row = 0; row < m; ++row) {
    for (int column = 0; column < n; ++column) {
      float sum = 0;
      for (int i = 0; i < k; ++i) sum += a.at({row, i}) * b.at({i, column});
      wrong += int(d.at({row, column}) != sum);
    }
  }
  return status == cutlass::Status::kSuccess && wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
