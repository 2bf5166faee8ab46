// Cases for HYTLASS's testbed of the warp-level product, which expects GoogleTest to come first.
#pragma once

#include <hytlass/gemm/warp/default_mma_tensor_op.h>
#include <hytlass/gemm/warp/mma_simt.h>

#include "cases.hpp"

#if defined(ESTOC_EMULATED)
#include <emulated/gemm/warp/testbed.h>
#else
#include <unchanged/gemm/warp/testbed.h>
#endif

namespace estoc::test {

using hytlass::gemm::GemmShape;
using hytlass::layout::ColumnMajor, hytlass::layout::RowMajor;

template <class Mma, class Block, class Operator = hytlass::arch::OpMultiplyAdd> void add_warp_case(const char* suite) {
  const std::string name = shape_name<typename Mma::Shape>() + "_by_" + shape_name<typename Mma::Policy::MmaShape>() +
                           "_in_" + shape_name<Block>();
  add_case(suite, name, [] { EXPECT_TRUE((::test::gemm::warp::Testbed<Mma, Block, Operator>().run())); });
}

template <class AB, class C, class LayoutA, class LayoutB, class Instruction,
          class Operator = hytlass::arch::OpMultiplyAdd>
struct TensorCases {
  const char* suite;

  template <int m, int n, int k, class Block = GemmShape<128, 128, k>> void add() const {
    using Mma = typename hytlass::gemm::warp::DefaultMmaTensorOp<GemmShape<m, n, k>, Instruction, AB, LayoutA, AB,
                                                                 LayoutB, C, RowMajor, Operator>::Type;
    add_warp_case<Mma, Block, Operator>(suite);
  }

  template <int k> void add_five() const {
    add<64, 64, k>();
    add<64, 32, k>();
    add<32, 32, k>();
    add<32, 16, k>();
    add<16, 16, k>();
  }
};

}  // namespace estoc::test
