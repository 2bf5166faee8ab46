// Each statement under a REFUSED comment must cause exactly one error: a static_assert with those words. Nothing else
// may cause any.
#include <cutlass/gemm/device/gemm.h>
#include <cutlass/gemm/kernel/default_gemv.h>
#include <cutlass/gemm/warp/default_mma_tensor_op.h>

namespace compat_unsupported_test {

using namespace cutlass;
using namespace cutlass::layout;
using namespace cutlass::gemm;
using arch::OpClassSimt, arch::OpClassTensorOp, arch::Sm80;

template <class Gemm> void call() { Gemm()(typename Gemm::Arguments()); }

template <class Mma> void multiply() {
  typename Mma::FragmentA a;
  typename Mma::FragmentC accumulators;
  accumulators.clear();
  (++typename Mma::IteratorA({}, 0)).load(a);
  Mma()(accumulators, a, typename Mma::FragmentB(), accumulators);
  typename Mma::IteratorC({}, 0).store(accumulators);
}

template <class AB, class C, class... More>
using Gemm = device::Gemm<AB, RowMajor, AB, ColumnMajor, C, RowMajor, More...>;
template <class AB, class C, class Instruction, class Layout = RowMajor>
using TensorOp = typename warp::DefaultMmaTensorOp<GemmShape<32, 32, 64>, Instruction, AB, Layout, AB, ColumnMajor, C,
                                                   RowMajor>::Type;

void instantiate() {
  // REFUSED: each layout must be
  call<device::Gemm<float, ColumnMajorInterleaved<4>, float, RowMajor, float, RowMajor>>();
  // REFUSED: A and B must both be
  call<Gemm<complex<float>, complex<float>>>();
  // REFUSED: the accumulator must be
  call<Gemm<float, float, double>>();
  // REFUSED: the WarpShape must divide
  call<Gemm<float, float, float, OpClassSimt, Sm80, GemmShape<48, 64, 8>>>();
  // REFUSED: no tensor-core instruction
  multiply<TensorOp<complex<float>, complex<float>, GemmShape<16, 8, 8>>>();
  // REFUSED: need a row-major A
  multiply<TensorOp<int4b_t, int, GemmShape<16, 8, 64>, ColumnMajor>>();
  // REFUSED: multiples of the policy's lanes
  multiply<warp::MmaSimt<GemmShape<12, 8, 8>, float, RowMajor, float, RowMajor, float, RowMajor,
                         warp::MmaSimtPolicy<MatrixShape<8, 4>, RowMajor, GemmShape<>>>>();
  // REFUSED: an M of 1
  using Gemv = kernel::DefaultGemv<GemmShape<2, 8, 4>, GemmShape<>, float, RowMajor, float, RowMajor, float, RowMajor>;
  kernel::GemvBatchedStrided<Gemv>({}, {}, 0, {}, 0, {}, 0);
}

// The defaults of every type have a kernel.
template <class Class, class... Types>
constexpr std::size_t defaults = (sizeof(Gemm<Types, estoc::SumOf<cutlass::detail::Native<Types>>,
                                              estoc::SumOf<cutlass::detail::Native<Types>>, Class>) +
                                  ...);
static_assert(defaults<OpClassSimt, half_t, bfloat16_t, tfloat32_t, float, double, int8_t, uint8_t> > 0);
static_assert(defaults<OpClassTensorOp, half_t, bfloat16_t, tfloat32_t, float, double, int8_t, uint8_t> > 0);

}  // namespace compat_unsupported_test
