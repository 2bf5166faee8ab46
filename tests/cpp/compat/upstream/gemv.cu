// CUTLASS's cases for its testbed of the batched GEMV.
#if defined(ESTOC_EMULATED)
#include <emulated/gemm/kernel/testbed_gemv.h>
#else
#include <unchanged/gemm/kernel/testbed_gemv.h>
#endif

#include "cases.hpp"

namespace {

using cutlass::half_t;
using cutlass::gemm::BatchedGemmCoord, cutlass::gemm::GemmShape;
using cutlass::layout::ColumnMajor, cutlass::layout::RowMajor;

template <class LayoutA, class LayoutB, class LayoutCD> struct Cases {
  const char* layouts;

  template <class Block, class Thread, int batch_tile, class AB, class CD>
  void add(const char* types, BatchedGemmCoord problem, float alpha = 1, float beta = 0) const {
    const std::string name = estoc::detail::text(problem.n(), 'x', problem.k(), 'x', problem.batch(), '_', types);
    estoc::test::add_case(layouts, name, [=] {
      test::gemm::kernel::batched_gemv_kernel_test<Block, Thread, AB, CD, CD, LayoutA, LayoutB, LayoutCD, batch_tile>(
          problem, CD(alpha), CD(beta));
    });
  }

  template <class Block, class Thread, int batch_tile> void add_four_types(BatchedGemmCoord problem) const {
    add<Block, Thread, batch_tile, float, float>("f32", problem);
    add<Block, Thread, batch_tile, half_t, float>("f16_to_f32", problem);
    add<Block, Thread, batch_tile, half_t, half_t>("f16", problem);
    add<Block, Thread, batch_tile, int8_t, int32_t>("s8", problem);
  }

  void add_all() const {
    add_four_types<GemmShape<1, 64, 4>, GemmShape<1, 4, 4>, 1>({1, 64, 64, 1});
    add_four_types<GemmShape<1, 64, 4>, GemmShape<1, 4, 4>, 2>({1, 64, 64, 4});
    add_four_types<GemmShape<1, 64, 4>, GemmShape<1, 4, 4>, 8>({1, 256, 256, 64});
    add_four_types<GemmShape<1, 8, 4>, GemmShape<1, 1, 4>, 64>({1, 7, 256, 4096});
    add<GemmShape<1, 8, 1>, GemmShape<1, 1, 1>, 64, float, float>("f32_alpha", {1, 64, 27, 4096}, -0.5F);
    add<GemmShape<1, 8, 1>, GemmShape<1, 1, 1>, 64, float, float>("f32_beta", {1, 64, 27, 4096}, 4.5F, -0.5F);
    add<GemmShape<1, 8, 4>, GemmShape<1, 1, 4>, 64, half_t, half_t>("f16_beta", {1, 64, 24, 4096}, 4.5F, -0.5F);
  }
};

}  // namespace

int main(int argc, char** argv) {
  Cases<RowMajor, ColumnMajor, RowMajor>{"RowColumnRow"}.add_all();
  Cases<ColumnMajor, RowMajor, ColumnMajor>{"ColumnRowColumn"}.add_all();
  Cases<RowMajor, ColumnMajor, ColumnMajor>{"RowColumnColumn"}.add_all();
  return estoc::test::run_cases(57, argc, argv);
}
