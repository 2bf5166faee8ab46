// Coordinates, and shapes known at compile time.
#pragma once

#include <estoc_compat/base.hpp>

namespace cutlass {

template <int Rank, class Index_ = int> struct Coord {
  using Index = Index_;
  static constexpr int kRank = Rank;

  Index idx[Rank] = {};

  ESTOC_HOST_DEVICE constexpr Index& operator[](int dimension) { return idx[dimension]; }
  ESTOC_HOST_DEVICE constexpr Index operator[](int dimension) const { return idx[dimension]; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Index at(int dimension) const { return idx[dimension]; }
  bool operator==(const Coord&) const = default;
};

ESTOC_HOST_DEVICE constexpr Coord<2> make_Coord(int first, int second) { return {{first, second}}; }
ESTOC_HOST_DEVICE constexpr Coord<3> make_Coord(int first, int second, int third) { return {{first, second, third}}; }

struct MatrixCoord : Coord<2> {
  MatrixCoord() = default;
  ESTOC_HOST_DEVICE constexpr MatrixCoord(Coord<2> coord) : Coord<2>(coord) {}
  ESTOC_HOST_DEVICE constexpr MatrixCoord(int row, int column) : Coord<2>{{row, column}} {}

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int row() const { return idx[0]; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int column() const { return idx[1]; }
};

template <int Row, int Column> struct MatrixShape {
  static constexpr int kRow = Row, kColumn = Column, kCount = Row * Column;
};

namespace gemm {

template <int M = 1, int N = 1, int K = 1> struct GemmShape {
  static constexpr int kM = M, kN = N, kK = K;
  static constexpr int kMN = M * N, kMK = M * K, kKN = K * N, kMNK = M * N * K, kCount = kMNK;
};

struct GemmCoord : Coord<3> {
  GemmCoord() = default;
  ESTOC_HOST_DEVICE constexpr GemmCoord(Coord<3> coord) : Coord<3>(coord) {}
  ESTOC_HOST_DEVICE constexpr GemmCoord(int m, int n, int k) : Coord<3>{{m, n, k}} {}

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int m() const { return idx[0]; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int n() const { return idx[1]; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int k() const { return idx[2]; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Coord<2> mk() const { return make_Coord(m(), k()); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Coord<2> kn() const { return make_Coord(k(), n()); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Coord<2> mn() const { return make_Coord(m(), n()); }
};

struct BatchedGemmCoord : Coord<4> {
  BatchedGemmCoord() = default;
  ESTOC_HOST_DEVICE constexpr BatchedGemmCoord(int m, int n, int k, int batch) : Coord<4>{{m, n, k, batch}} {}

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int m() const { return idx[0]; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int n() const { return idx[1]; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int k() const { return idx[2]; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int batch() const { return idx[3]; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr GemmCoord mnk() const { return {m(), n(), k()}; }
};

}  // namespace gemm
}  // namespace cutlass
