// HYTLASS's cases for gfx906.
#include "warp_cases.hpp"

namespace estoc::test {
namespace {

using hytlass::half_t, hytlass::complex, hytlass::MatrixShape;
using hytlass::layout::ColumnMajorInterleaved, hytlass::layout::RowMajorInterleaved;

template <class AB, class C, class LayoutA, class LayoutB, class LayoutC> struct SimtCases {
  const char* suite;

  template <class Warp, class Lane, class Block = GemmShape<128, 128, 8>, class Lanes = MatrixShape<8, 4>>
  void add() const {
    using LaneLayout =
        std::conditional_t<std::is_same_v<LayoutC, RowMajor>, RowMajorInterleaved<2>, ColumnMajorInterleaved<2>>;
    using Policy = hytlass::gemm::warp::MmaSimtPolicy<Lanes, LaneLayout, Lane>;
    add_warp_case<hytlass::gemm::warp::MmaSimt<Warp, AB, LayoutA, AB, LayoutB, C, LayoutC, Policy>, Block>(suite);
  }
};

template <class LayoutA, class LayoutB> void add_floats(const char* suite) {
  const SimtCases<float, float, LayoutA, LayoutB, ColumnMajor> by_columns{suite};
  by_columns.template add<GemmShape<32, 16, 8>, GemmShape<4, 4, 1>>();
  if constexpr (!std::is_same_v<LayoutA, LayoutB>) {
    const SimtCases<float, float, LayoutA, LayoutB, RowMajor> by_rows{suite};
    by_columns.template add<GemmShape<32, 16, 8>, GemmShape<2, 2, 1>>();
    by_rows.template add<GemmShape<32, 16, 8>, GemmShape<2, 2, 1>>();
    by_columns.template add<GemmShape<64, 32, 8>, GemmShape<4, 4, 1>>();
    by_rows.template add<GemmShape<16, 32, 8>, GemmShape<4, 4, 1>, GemmShape<128, 128, 8>, MatrixShape<4, 8>>();
    by_rows.template add<GemmShape<32, 64, 8>, GemmShape<4, 4, 1>, GemmShape<128, 128, 8>, MatrixShape<4, 8>>();
  }
}

template <class T, class LayoutC> using Plain = SimtCases<T, T, ColumnMajor, RowMajor, LayoutC>;

template <class LayoutC> void add_doubles_and_complex() {
  const Plain<double, LayoutC> doubles{"F64"};
  doubles.template add<GemmShape<8, 4, 8>, GemmShape<1, 1, 1>>();
  doubles.template add<GemmShape<32, 16, 8>, GemmShape<2, 2, 1>>();
  doubles.template add<GemmShape<64, 32, 8>, GemmShape<2, 2, 1>>();
  Plain<complex<float>, LayoutC>{"ComplexF32"}.template add<GemmShape<64, 32, 8>, GemmShape<2, 2, 1>>();
  Plain<complex<double>, LayoutC>{"ComplexF64"}.template add<GemmShape<64, 16, 8>, GemmShape<1, 1, 1>>();
}

void add_halves() {
  const Plain<half_t, ColumnMajor> cases{"F16"};
  cases.add<GemmShape<8, 4, 8>, GemmShape<1, 1, 1>>();
  cases.add<GemmShape<16, 8, 8>, GemmShape<2, 2, 1>>();
  cases.add<GemmShape<32, 16, 8>, GemmShape<4, 4, 1>>();
  cases.add<GemmShape<64, 32, 8>, GemmShape<8, 8, 1>>();
}

template <class AB, class C, int k = 4 / sizeof(AB)> void add_interleaved(const char* suite) {
  const SimtCases<AB, C, ColumnMajorInterleaved<k>, RowMajorInterleaved<k>, ColumnMajor> cases{suite};
  cases.template add<GemmShape<8, 4, k == 2 ? 2 : 8>, GemmShape<1, 1, k>, GemmShape<8, 4, 8>>();
  cases.template add<GemmShape<8, 4, 8>, GemmShape<1, 1, k>, GemmShape<128, 64, 8>>();
  cases.template add<GemmShape<16, 4, k>, GemmShape<2, 1, k>, GemmShape<16, 4, 4>>();
  cases.template add<GemmShape<16, 8, k>, GemmShape<2, 2, k>, GemmShape<16, 8, 4>>();
  cases.template add<GemmShape<32, 16, 16>, GemmShape<4, 4, k>, GemmShape<128, 64, 16>>();
  cases.template add<GemmShape<128, 64, 4>, GemmShape<16, 16, k>, GemmShape<128, 64, 4>>();
  cases.template add<GemmShape<64, 64, 8>, GemmShape<4, 4, k>, GemmShape<64, 64, 8>>();
}

void add_all() {
  add_floats<ColumnMajor, RowMajor>("F32ColumnRow");
  add_floats<RowMajor, ColumnMajor>("F32RowColumn");
  add_floats<ColumnMajor, ColumnMajor>("F32ColumnColumn");
  add_floats<RowMajor, RowMajor>("F32RowRow");
  add_doubles_and_complex<ColumnMajor>();
  add_doubles_and_complex<RowMajor>();
  add_halves();
  add_interleaved<int8_t, int>("S8");
  add_interleaved<half_t, float>("F16ToF32");
}

}  // namespace
}  // namespace estoc::test

int main(int argc, char** argv) {
  estoc::test::add_all();
  return estoc::test::run_cases(42, argc, argv);
}
