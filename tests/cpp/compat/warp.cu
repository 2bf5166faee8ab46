// MmaSimt and DefaultMmaTensorOp on 2 x 2 warps, accumulating onto a C.
#include <cutlass/aligned_buffer.h>
#include <cutlass/gemm/warp/default_mma_tensor_op.h>
#include <cutlass/gemm/warp/mma_simt.h>

#include "support.hpp"

namespace compat_warp_test {

using namespace cutlass;
using namespace cutlass::layout;
using namespace cutlass::gemm::warp;
using cutlass::gemm::GemmShape;
using estoc::test::CompatBatch;

template <class Buffer> CUTLASS_DEVICE void copy_to_shared(Buffer& to, const void* from) {
  for (unsigned i = threadIdx.y * blockDim.x + threadIdx.x; i < Buffer::kBytes; i += blockDim.x * blockDim.y)
    reinterpret_cast<char*>(to.data())[i] = static_cast<const char*>(from)[i];
}

template <class Mma, class A, class B, class C> __global__ void multiply(A a, B b, C c, C d) {
  using Shape = typename Mma::Shape;
  __shared__ AlignedBuffer<typename Mma::ElementA, 2 * Shape::kMK> shared_a;
  __shared__ AlignedBuffer<typename Mma::ElementB, 2 * Shape::kKN> shared_b;
  copy_to_shared(shared_a, a.data());
  copy_to_shared(shared_b, b.data());
  __syncthreads();

  const int warp = (threadIdx.y * blockDim.x + threadIdx.x) / WARP_SIZE_GPU, lane = arch::LaneId();
  const MatrixCoord tile(warp / 2, warp % 2);
  typename Mma::IteratorA from_a({shared_a.data(), a.layout()}, lane);
  typename Mma::IteratorB from_b({shared_b.data(), b.layout()}, lane);
  from_a.add_tile_offset({tile.row(), 0});
  from_b.add_tile_offset({0, tile.column()});
  typename Mma::FragmentC accumulators;
  typename Mma::IteratorC(c, lane).add_tile_offset(tile).load(accumulators);
  for (int k = 0; k < Shape::kK; k += Mma::Policy::MmaShape::kK, ++from_a, from_b.add_tile_offset({1, 0})) {
    typename Mma::FragmentA x;
    typename Mma::FragmentB y;
    from_a.load(x);
    from_b.load(y);
    Mma()(accumulators, x, y, accumulators);
  }
  typename Mma::IteratorC(d, lane).add_tile_offset(tile).store(accumulators);
}

// With `near_limit`, C is so close to INT_MAX that some of the results overflow.
template <class Mma, estoc::arch::Combine combine = estoc::arch::Combine::multiply_add>
void check(bool near_limit = false) {
  using Shape = typename Mma::Shape;
  using Sum = typename Mma::ElementC;
  CompatBatch<typename Mma::ElementA, typename Mma::LayoutA> a(2 * Shape::kM, Shape::kK);
  CompatBatch<typename Mma::ElementB, typename Mma::LayoutB> b(Shape::kK, 2 * Shape::kN);
  CompatBatch<Sum, typename Mma::LayoutC> c(a.rows, b.columns), d(a.rows, b.columns), expected(a.rows, b.columns);
  estoc::fill_integers(a, 1, near_limit ? 0 : -4);
  estoc::fill_integers(b, 2, near_limit ? 0 : -4);
  estoc::fill_integers(c, 3, near_limit ? INT_MAX - 8 * Shape::kK : -4, near_limit ? INT_MAX : 4);
  estoc::reference_gemm<combine>(a, b, expected, [&](auto sum, estoc::Coordinate at) {
    if constexpr (combine == estoc::arch::Combine::saturate)
      return std::min<estoc::i64>(estoc::i64(sum) + c[at], INT_MAX);
    else
      return sum + decltype(sum)(c[at]);
  });
  for (const unsigned width : {4 * WARP_SIZE_GPU, 8}) {
    estoc::poison(d);
    estoc::launch<multiply<Mma, decltype(a.to_device()), decltype(b.to_device()), decltype(c.to_device())>>(
        {.block = {width, 4 * WARP_SIZE_GPU / width}}, a.to_device(), b.to_device(), c.to_device(), d.to_device());
    d.expect_on_device(expected);
  }
}

template <class Shape, class AB, class LayoutA, class LayoutB, class C, class Lane, int lane_columns = 4>
using Simt = MmaSimt<Shape, AB, LayoutA, AB, LayoutB, C, ColumnMajor,
                     MmaSimtPolicy<MatrixShape<8, lane_columns>, ColumnMajorInterleaved<2>, Lane>>;

TEST(CompatWarp, Simt) {
  check<Simt<GemmShape<32, 16, 3>, half_t, ColumnMajor, ColumnMajor, half_t, GemmShape<4, 2, 1>, WARP_SIZE_GPU / 8>>();
  check<Simt<GemmShape<8, 16, 4>, complex<float>, RowMajor, RowMajor, complex<float>, GemmShape<1, 2, 1>>>();
  check<
      Simt<GemmShape<16, 8, 8>, int8_t, ColumnMajorInterleaved<4>, RowMajorInterleaved<4>, int, GemmShape<2, 1, 4>>>();
}

template <class AB, class C, class Instruction, int crosswise, class Operator = arch::OpMultiplyAdd>
using Crosswise =
    typename DefaultMmaTensorOp<GemmShape<32, 16, 2 * crosswise>, Instruction, AB,
                                RowMajorTensorOpMultiplicandCrosswise<sizeof_bits<AB>::value, crosswise>, AB,
                                ColumnMajorTensorOpMultiplicandCrosswise<sizeof_bits<AB>::value, crosswise>, C,
                                RowMajor, Operator>::Type;

TEST(CompatWarp, TensorOp) {
  check<Crosswise<int8_t, int, GemmShape<16, 16, 32>, 32>>();
  check<DefaultMmaTensorOp<GemmShape<32, 16, 32>, GemmShape<16, 8, 16>, half_t,
                           ColumnMajorTensorOpMultiplicandCongruous<16, 64>, half_t,
                           ColumnMajorTensorOpMultiplicandCrosswise<16, 32>, float, ColumnMajor>::Type>();
  check<DefaultMmaTensorOp<GemmShape<16, 32, 16>, GemmShape<16, 16, 8>, tfloat32_t, RowMajor, tfloat32_t, RowMajor,
                           float, RowMajor>::Type>();
}

#if WARP_SIZE_GPU == 32
TEST(CompatWarp, TensorOpOnPackedIntegers) {
  using estoc::arch::Combine;
  check<Crosswise<int4b_t, int, GemmShape<16, 8, 64>, 128, arch::OpMultiplyAddSaturate>, Combine::saturate>(true);
  check<Crosswise<uint1b_t, int, GemmShape<8, 8, 128>, 512, arch::OpXorPopc>, Combine::xor_count>();
}
#endif

}  // namespace compat_warp_test
