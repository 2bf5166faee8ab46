// The shapes of mma.sync that CUTLASS tests. Only these reach the testbed's branches for 4 bits and 1 bit.
#include "warp_cases.hpp"

namespace estoc::test {
namespace {

using hytlass::arch::OpAndPopc, hytlass::arch::OpMultiplyAdd, hytlass::arch::OpMultiplyAddSaturate;
using hytlass::arch::OpXorPopc;
using namespace hytlass::layout;

// Two warp shapes, over 64 and 128 bytes of K.
template <class AB, class C, int m, int n, int k, class Operator = OpMultiplyAdd> void add(const char* suite) {
  constexpr int bits = hytlass::sizeof_bits<AB>::value, crosswise = 512 / bits;
  const TensorCases<AB, C, RowMajorTensorOpMultiplicandCrosswise<bits, crosswise>,
                    ColumnMajorTensorOpMultiplicandCrosswise<bits, crosswise>, GemmShape<m, n, k>, Operator>
      cases{suite};
  cases.template add<64, 32, crosswise>();
  cases.template add<16, 16, 2 * crosswise>();
}

void add_all() {
  add<hytlass::half_t, float, 16, 8, 8>("F16");
  add<hytlass::half_t, float, 16, 8, 16>("F16");
  add<hytlass::tfloat32_t, float, 16, 8, 8>("Tf32");
  add<double, double, 8, 8, 4>("F64");
  add<double, double, 16, 8, 4>("F64");
  add<int8_t, int, 8, 8, 16>("S8");
  add<int8_t, int, 16, 8, 16>("S8");
  add<int8_t, int, 16, 8, 32>("S8");
  add<int8_t, int, 8, 8, 16, OpMultiplyAddSaturate>("S8Saturate");
  add<int8_t, int, 16, 8, 32, OpMultiplyAddSaturate>("S8Saturate");
  add<hytlass::int4b_t, int, 8, 8, 32>("S4");
  add<hytlass::int4b_t, int, 16, 8, 64>("S4");
  add<hytlass::uint4b_t, int, 16, 8, 64, OpMultiplyAddSaturate>("U4Saturate");
  add<hytlass::uint1b_t, int, 8, 8, 128, OpXorPopc>("B1Xor");
  add<hytlass::uint1b_t, int, 16, 8, 256, OpXorPopc>("B1Xor");
  add<hytlass::uint1b_t, int, 8, 8, 128, OpAndPopc>("B1And");
  add<hytlass::uint1b_t, int, 16, 8, 256, OpAndPopc>("B1And");
  add<hytlass::uint1b_t, int, 16, 8, 256>("B1MultiplyAdd");
}

}  // namespace
}  // namespace estoc::test

int main(int argc, char** argv) {
  estoc::test::add_all();
  return estoc::test::run_cases(36, argc, argv);
}
