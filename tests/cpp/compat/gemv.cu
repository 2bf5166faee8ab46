// GemvBatchedStrided, with other data in each batch, and tiles that reach past N, K and the last batch.
#include <cutlass/gemm/kernel/default_gemv.h>
#include <cutlass/gemm/kernel/gemv_batched_strided.h>

#include "support.hpp"

namespace compat_gemv_test {

using namespace cutlass;
using namespace cutlass::layout;
using namespace cutlass::gemm;
using estoc::test::CompatBatch;

template <class Thread, class AB, class LayoutA, class LayoutB, class CD, class LayoutCD> struct Problem {
  using Kernel = kernel::DefaultGemv<GemmShape<1, 16, 8>, Thread, AB, LayoutA, AB, LayoutB, CD, LayoutCD>;

  BatchedGemmCoord size;
  int gap;
  CompatBatch<AB, LayoutA> a{1, size.k(), size.batch(), gap};
  CompatBatch<AB, LayoutB> b{size.k(), size.n(), size.batch(), gap};
  CompatBatch<CD, LayoutCD> d{1, size.n(), size.batch(), 3}, expected{1, size.n(), size.batch(), 3};

  // With a beta, d is also C.
  void prepare(double alpha, double beta) {
    estoc::fill_integers(a, 1);
    estoc::fill_integers(b, 2);
    if (beta != 0) estoc::fill_integers(d, 3);
    estoc::reference_gemm(
        a, b, expected, [&](double sum, estoc::Coordinate at) { return alpha * sum + (beta != 0 ? beta * d[at] : 0); });
  }

  template <auto function, class... Arguments> void run(const Arguments&... arguments) {
    const typename Kernel::ThreadBlockSwizzle swizzle;
    const dim3 grid = swizzle.get_grid_shape(swizzle.get_tiled_shape(size, {1, 16, size.k(), 3}));
    estoc::launch<function>({.grid = {grid.x, grid.y, grid.z}, .block = {16 / Thread::kN, 3}}, size, arguments...,
                            d.to_device(), d.stride);
    d.expect_on_device(expected);
  }
};

TEST(CompatGemv, Plain) {
  Problem<GemmShape<1, 4, 4>, int8_t, RowMajor, ColumnMajor, int, RowMajor> p{{1, 21, 30, 7}, 1};
  p.prepare(1, 0);
  p.run<kernel::GemvBatchedStrided<decltype(p)::Kernel>>(p.a.to_device(), p.a.stride, p.b.to_device(), p.b.stride);
}

TEST(CompatGemv, Alpha) {
  for (const int n : {24, 23}) {
    Problem<GemmShape<1, 4, 2>, half_t, ColumnMajor, RowMajor, float, ColumnMajor> p{{1, n, 32, 4}, 8};
    p.prepare(-0.5, 0);
    p.run<kernel::GemvBatchedStrided<decltype(p)::Kernel, float>>(-0.5F, p.a.to_device(), p.a.stride, p.b.to_device(),
                                                                  p.b.stride);
  }
}

TEST(CompatGemv, BetaInPlace) {
  Problem<GemmShape<1, 1, 8>, half_t, RowMajor, ColumnMajor, half_t, ColumnMajor> p{{1, 19, 24, 5}, 8};
  p.prepare(1.5, -2);
  p.run<kernel::GemvBatchedStrided<decltype(p)::Kernel, half_t, false>>(
      half_t(1.5), half_t(-2), p.a.to_device(), p.a.stride, p.b.to_device(), p.b.stride, p.d.to_device(), p.d.stride);
}

TEST(CompatGemv, AZeroFactorLeavesItsOperandsUnread) {
  for (const float alpha : {0.0F, 2.0F}) {
    Problem<GemmShape<1, 2, 1>, float, RowMajor, RowMajor, float, RowMajor> p{{1, 5, 3, 2}, 0};
    p.prepare(alpha, 0);
    if (alpha == 0) estoc::poison(p.b);
    p.run<kernel::GemvBatchedStrided<decltype(p)::Kernel, float, false>>(
        alpha, 0.0F, p.a.to_device(), p.a.stride, p.b.to_device(), p.b.stride, p.d.to_device(), p.d.stride);
  }
}

TEST(CompatGemv, BetaIsZeroLeavesCUnread) {
  Problem<GemmShape<1, 2, 1>, float, RowMajor, RowMajor, float, RowMajor> p{{1, 5, 3, 2}, 0};
  p.prepare(2, 0);
  p.run<kernel::GemvBatchedStrided<decltype(p)::Kernel, float, true>>(
      2.0F, 1.0F, p.a.to_device(), p.a.stride, p.b.to_device(), p.b.stride, TensorRef<float, RowMajor>(), 0);
}

}  // namespace compat_gemv_test
