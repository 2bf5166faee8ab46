// HYTLASS's cases for the matrix cores of gfx928.
#include "warp_cases.hpp"

namespace estoc::test {
namespace {

using hytlass::half_t, hytlass::tfloat32_t;
using namespace hytlass::layout;

template <class AB, class Instruction, int bits = hytlass::sizeof_bits<AB>::value>
using Naive = TensorCases<AB, float, ColumnMajorNaiveTensorOpMultiplicandCongruous<bits>,
                          RowMajorNaiveTensorOpMultiplicandCongruous<bits>, Instruction>;
template <class AB, class C, class Instruction, int crosswise, int bits = hytlass::sizeof_bits<AB>::value>
using Crosswise64 = TensorCases<AB, C, RowMajorTensorOpMultiplicandCrosswise64b<bits, crosswise>,
                                ColumnMajorTensorOpMultiplicandCrosswise64b<bits, crosswise>, Instruction>;

void add_all() {
  const Naive<half_t, GemmShape<16, 16, 16>> halves{"F16Naive"};
  halves.add<32, 128, 16>();
  halves.add<64, 64, 32>();
  halves.add<32, 32, 32>();
  halves.add<32, 32, 32, GemmShape<32, 32, 32>>();
  Crosswise64<half_t, float, GemmShape<16, 16, 16>, 32>{"F16Crosswise32"}.add_five<32>();
  TensorCases<half_t, float, RowMajorTensorOpMultiplicandCrosswise128b<16, 64>,
              ColumnMajorTensorOpMultiplicandCrosswise128b<16, 64>, GemmShape<16, 16, 32>>{"F16Crosswise64"}
      .add_five<64>();

  Crosswise64<int8_t, int, GemmShape<16, 16, 32>, 64>{"S8Crosswise64"}.add_five<64>();
  Crosswise64<int8_t, int, GemmShape<16, 16, 32>, 32>{"S8Crosswise32"}.add_five<64>();

  Crosswise64<tfloat32_t, float, GemmShape<16, 16, 8>, 16>{"Tf32Crosswise16"}.add_five<16>();
  Crosswise64<tfloat32_t, float, GemmShape<16, 16, 8>, 32>{"Tf32Crosswise32"}.add_five<32>();
  const Naive<tfloat32_t, GemmShape<16, 16, 8>> floats{"Tf32Naive"};
  floats.add<64, 64, 16>();
  floats.add<32, 32, 16>();
  floats.add<64, 64, 32>();
  floats.add<32, 32, 32>();
}

}  // namespace
}  // namespace estoc::test

int main(int argc, char** argv) {
  estoc::test::add_all();
  return estoc::test::run_cases(38, argc, argv);
}
