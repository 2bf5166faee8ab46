// Coordinates, and shapes known at compile time.
#pragma once

#include <cstdint>
#include <estoc_compat/base.hpp>

// A coordinate's name for one of its dimensions.
#define ESTOC_DIMENSION(name, dimension)                                                       \
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr const int& name() const { return idx[dimension]; } \
  ESTOC_HOST_DEVICE constexpr int& name() { return idx[dimension]; }

namespace cutlass {

template <int Rank, class Index_ = int, class LongIndex_ = std::int64_t> struct Coord {
  using Index = Index_;
  using LongIndex = LongIndex_;
  static constexpr int kRank = Rank;

  Index idx[Rank] = {};

  Coord() = default;
  ESTOC_HOST_DEVICE constexpr explicit Coord(Index all) {
    for (Index& each : idx) each = all;
  }
  ESTOC_HOST_DEVICE constexpr Coord(const Index (&values)[Rank]) {
    for (int i = 0; i < Rank; ++i) idx[i] = values[i];
  }

  ESTOC_HOST_DEVICE constexpr Index& operator[](int dimension) { return idx[dimension]; }
  ESTOC_HOST_DEVICE constexpr const Index& operator[](int dimension) const { return idx[dimension]; }
  ESTOC_HOST_DEVICE constexpr Index& at(int dimension) { return idx[dimension]; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr const Index& at(int dimension) const { return idx[dimension]; }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr LongIndex product() const {
    LongIndex result = 1;
    for (const Index each : idx) result *= each;
    return result;
  }
  ESTOC_HOST_DEVICE friend constexpr Coord operator+(Coord x, const Coord& y) {
    for (int i = 0; i < Rank; ++i) x[i] += y[i];
    return x;
  }
  ESTOC_HOST_DEVICE friend constexpr Coord operator-(Coord x, const Coord& y) {
    for (int i = 0; i < Rank; ++i) x[i] -= y[i];
    return x;
  }
  bool operator==(const Coord&) const = default;
};

template <class Index, class... Rest> ESTOC_HOST_DEVICE constexpr auto make_Coord(Index first, Rest... rest) {
  const Index values[] = {first, Index(rest)...};
  return Coord<1 + sizeof...(Rest), Index>(values);
}

struct MatrixCoord : Coord<2> {
  MatrixCoord() = default;
  template <class Index>
  ESTOC_HOST_DEVICE constexpr MatrixCoord(Coord<2, Index> coord) : MatrixCoord(int(coord[0]), int(coord[1])) {}
  ESTOC_HOST_DEVICE constexpr MatrixCoord(int row, int column) : Coord(make_Coord(row, column)) {}
  // For extents of 64 bits in braces.
  template <std::same_as<std::int64_t> Long>
  ESTOC_HOST_DEVICE constexpr MatrixCoord(Long row, Long column) : MatrixCoord(int(row), int(column)) {}

  ESTOC_DIMENSION(row, 0)
  ESTOC_DIMENSION(column, 1)
};

struct Tensor4DCoord : Coord<4> {
  Tensor4DCoord() = default;
  ESTOC_HOST_DEVICE constexpr Tensor4DCoord(Coord<4> coord) : Coord(coord) {}
  ESTOC_HOST_DEVICE constexpr Tensor4DCoord(int n, int h, int w, int c) : Coord(make_Coord(n, h, w, c)) {}

  ESTOC_DIMENSION(n, 0)
  ESTOC_DIMENSION(h, 1)
  ESTOC_DIMENSION(w, 2)
  ESTOC_DIMENSION(c, 3)
};

struct Tensor5DCoord : Coord<5> {
  Tensor5DCoord() = default;
  ESTOC_HOST_DEVICE constexpr Tensor5DCoord(Coord<5> coord) : Coord(coord) {}
  ESTOC_HOST_DEVICE constexpr Tensor5DCoord(int n, int d, int h, int w, int c) : Coord(make_Coord(n, d, h, w, c)) {}

  ESTOC_DIMENSION(n, 0)
  ESTOC_DIMENSION(d, 1)
  ESTOC_DIMENSION(h, 2)
  ESTOC_DIMENSION(w, 3)
  ESTOC_DIMENSION(c, 4)
};

template <int Row, int Column> struct MatrixShape {
  static constexpr int kRow = Row, kColumn = Column, kCount = Row * Column;
};

namespace gemm {

struct GemmCoord : Coord<3> {
  GemmCoord() = default;
  ESTOC_HOST_DEVICE constexpr GemmCoord(Coord<3> coord) : Coord(coord) {}
  ESTOC_HOST_DEVICE constexpr GemmCoord(int m, int n, int k) : Coord(make_Coord(m, n, k)) {}

  ESTOC_DIMENSION(m, 0)
  ESTOC_DIMENSION(n, 1)
  ESTOC_DIMENSION(k, 2)
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Coord<2> mk() const { return make_Coord(m(), k()); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Coord<2> km() const { return make_Coord(k(), m()); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Coord<2> kn() const { return make_Coord(k(), n()); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Coord<2> nk() const { return make_Coord(n(), k()); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Coord<2> mn() const { return make_Coord(m(), n()); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Coord<2> nm() const { return make_Coord(n(), m()); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr Coord<3> mnk() const { return *this; }
};

template <int M = 1, int N = 1, int K = 1> struct GemmShape {
  static constexpr int kM = M, kN = N, kK = K;
  static constexpr int kMN = M * N, kMK = M * K, kKN = K * N, kMNK = M * N * K, kCount = kMNK;

  ESTOC_HOST_DEVICE static constexpr Coord<3> toCoord() { return make_Coord(M, N, K); }
};

struct BatchedGemmCoord : Coord<4> {
  BatchedGemmCoord() = default;
  ESTOC_HOST_DEVICE constexpr BatchedGemmCoord(int m, int n, int k, int batch) : Coord(make_Coord(m, n, k, batch)) {}

  ESTOC_DIMENSION(m, 0)
  ESTOC_DIMENSION(n, 1)
  ESTOC_DIMENSION(k, 2)
  ESTOC_DIMENSION(batch, 3)
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr GemmCoord mnk() const { return {m(), n(), k()}; }
};

enum class GemmUniversalMode { kGemm, kGemmSplitKParallel, kBatched, kArray, kGrouped, kInvalid };
enum class SharedMemoryClearOption { kNone, kZfill, kClearLastStage };

}  // namespace gemm
}  // namespace cutlass

#undef ESTOC_DIMENSION
