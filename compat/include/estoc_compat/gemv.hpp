// CUTLASS's batched GEMV, on estoc::gemv_accumulate. The caller launches it, with blocks of
// (ThreadBlockShape::kN / ThreadShape::kN, batches in a block, 1) threads.
#pragma once

#include <estoc_compat/tensor_ref.hpp>
#include <estoc_compat/threadblock_swizzle.hpp>

#include <estoc/tile/gemv.hpp>

namespace cutlass {
namespace detail {

template <class Block, class Thread, class EA, class LA, class EB, class LB, class Sum> struct ThreadBlockGemv {
  using Shape = Block;

  // One thread's accumulators, for the batch that `a` and `b` point to.
  ESTOC_DEVICE static void accumulate(Native<Sum> (&acc)[Thread::kN], TensorRef<const EA, LA> a,
                                      TensorRef<const EB, LB> b, gemm::GemmCoord problem, int first_column) {
    const estoc::GemvOperands<Native<EA>, Native<EB>> operands{a.data(),         a.offset({0, 1}), b.data(),
                                                               b.offset({1, 0}), b.offset({0, 1}), problem.n()};
    const bool aligned =
        k_major ? is_aligned(b.data(), b.stride(0) | problem.k()) && operands.x_stride == 1 && is_aligned(a.data(), 0)
                : is_aligned(b.data(), b.stride(0) | problem.n());
    if (alignment > 1 && aligned)
      estoc::gemv_accumulate<Thread::kK, major, alignment>(acc, operands, first_column, {0, problem.k()});
    else
      estoc::gemv_accumulate<Thread::kK, major>(acc, operands, first_column, {0, problem.k()});
  }

 private:
  static constexpr bool k_major = LB::order == estoc::Layout::column_major;
  static constexpr auto major = k_major ? estoc::arch::Major::k : estoc::arch::Major::mn;
  static constexpr int alignment = estoc::detail::power_of_two_in(
      k_major ? Thread::kK : Thread::kN, 16 / int(estoc::detail::greater(sizeof(EA), sizeof(EB))));

  template <class T> ESTOC_DEVICE static bool is_aligned(const T* start, std::int64_t lengths) {
    return (reinterpret_cast<std::uintptr_t>(start) / sizeof(T) | lengths) % alignment == 0;
  }
};

// d = alpha * a * b + beta * c, where c is read only if `reads_c`. As in BLAS, an operand whose factor is 0 is not
// read.
template <class Kernel, bool reads_c, class Scalar>
ESTOC_DEVICE void gemv(gemm::BatchedGemmCoord problem, Scalar alpha, Scalar beta, typename Kernel::RefA a,
                       std::int64_t a_stride, typename Kernel::RefB b, std::int64_t b_stride, typename Kernel::RefC c,
                       std::int64_t c_stride, typename Kernel::RefD d, std::int64_t d_stride) {
  using Block = typename Kernel::ThreadBlockShape;
  constexpr int count = Kernel::ThreadShape::kN;
  constexpr bool has_shapes = Block::kM == 1 && Kernel::ThreadShape::kM == 1 && Block::kN % count == 0;
  constexpr bool has_operands = is_plain<typename Kernel::LayoutA> && is_plain<typename Kernel::LayoutB> &&
                                estoc::bits_of<typename Kernel::ElementA> >= 8 &&
                                estoc::bits_of<typename Kernel::ElementB> >= 8;
  static_assert(has_shapes, "DefaultGemv: both shapes must have an M of 1, and the thread's N must divide the block's");
  static_assert(!has_shapes || has_operands,
                "DefaultGemv: A and B must be RowMajor or ColumnMajor, with elements of at least 8 bits");
  if constexpr (has_shapes && has_operands) {
    using Sum = typename Kernel::ElementAccumulator;
    const int batch = blockIdx.y * blockDim.y + threadIdx.y;
    const int first = blockIdx.x * Block::kN + threadIdx.x * count;
    if (batch >= problem.batch() || first >= problem.n()) return;

    Native<Sum> acc[count] = {};
    if (Sum(alpha) != Sum(0))
      Kernel::ThreadBlockGemv::accumulate(acc, a.add_pointer_offset(batch * a_stride),
                                          b.add_pointer_offset(batch * b_stride), problem.mnk(), first);
    if constexpr (reads_c) c.add_pointer_offset(batch * c_stride);
    d.add_pointer_offset(batch * d_stride);
    ESTOC_UNROLL
    for (int j = 0; j < count; ++j) {
      if (first + j >= problem.n()) break;
      Sum value = Sum(alpha) * Sum(acc[j]);
      if (reads_c && Sum(beta) != Sum(0)) value += Sum(beta) * Sum(c.at({0, first + j}));
      d.at({0, first + j}) = estoc::convert<typename Kernel::ElementCD>(value);
    }
  }
}

}  // namespace detail

namespace gemm::kernel {

template <class ThreadBlockShape_, class ThreadShape_, class ElementA_, class LayoutA_, class ElementB_, class LayoutB_,
          class ElementCD_, class LayoutCD_, class ElementAccumulator_ = ElementCD_>
struct DefaultGemv {
  using ThreadBlockShape = ThreadBlockShape_;
  using ThreadShape = ThreadShape_;
  using ElementA = ElementA_;
  using LayoutA = LayoutA_;
  using ElementB = ElementB_;
  using LayoutB = LayoutB_;
  using ElementCD = ElementCD_;
  using LayoutCD = LayoutCD_;
  using ElementAccumulator = ElementAccumulator_;
  using ThreadBlockGemv = cutlass::detail::ThreadBlockGemv<ThreadBlockShape, ThreadShape, ElementA, LayoutA, ElementB,
                                                           LayoutB, ElementAccumulator>;
  using ThreadBlockSwizzle = threadblock::GemvBatchedStridedThreadblockDefaultSwizzle;
  using RefA = TensorRef<const ElementA, LayoutA>;
  using RefB = TensorRef<const ElementB, LayoutB>;
  using RefC = TensorRef<const ElementCD, LayoutCD>;
  using RefD = TensorRef<ElementCD, LayoutCD>;
};

// The integer after each operand is its batch stride, in elements. C may be D.
template <class Kernel, class Scalar, bool BetaIsZero>
__global__ void GemvBatchedStrided(BatchedGemmCoord problem, Scalar alpha, Scalar beta, typename Kernel::RefA a,
                                   std::int64_t a_stride, typename Kernel::RefB b, std::int64_t b_stride,
                                   typename Kernel::RefC c, std::int64_t c_stride, typename Kernel::RefD d,
                                   std::int64_t d_stride) {
  cutlass::detail::gemv<Kernel, !BetaIsZero>(problem, alpha, beta, a, a_stride, b, b_stride, c, c_stride, d, d_stride);
}

template <class Kernel, class Scalar>
__global__ void GemvBatchedStrided(BatchedGemmCoord problem, Scalar alpha, typename Kernel::RefA a,
                                   std::int64_t a_stride, typename Kernel::RefB b, std::int64_t b_stride,
                                   typename Kernel::RefD d, std::int64_t d_stride) {
  cutlass::detail::gemv<Kernel, false>(problem, alpha, Scalar(0), a, a_stride, b, b_stride, {}, 0, d, d_stride);
}

template <class Kernel>
__global__ void GemvBatchedStrided(BatchedGemmCoord problem, typename Kernel::RefA a, std::int64_t a_stride,
                                   typename Kernel::RefB b, std::int64_t b_stride, typename Kernel::RefD d,
                                   std::int64_t d_stride) {
  cutlass::detail::gemv<Kernel, false>(problem, 1, 0, a, a_stride, b, b_stride, {}, 0, d, d_stride);
}

}  // namespace gemm::kernel
}  // namespace cutlass
