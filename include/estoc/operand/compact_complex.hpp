// The multistage kernel's way to expand a complex B in registers, which halves its loads. See complex_matrix.hpp.
#pragma once

#include <estoc/operand/work_tile.hpp>
#include <estoc/tile/warp_mma.hpp>

namespace estoc::detail {

// The compact B has a row for each two columns of the result.
template <class Loader> struct CompactComplexLoader : Loader {
  using Loader::Loader;
  ESTOC_DEVICE void seek(const WorkTile& work, int first_row) { Loader::seek(work, first_row / 2); }
};

// Stands for a WarpMma of twice the columns and twice the depth of `Real`. Each lane holds both parts of its elements.
template <class Real> struct CompactComplexMma {
  static constexpr int rows = Real::rows, columns = 2 * Real::columns, depth = 2 * Real::depth;

 private:
  using T = typename Real::Sums::Element;
  ESTOC_HOST_DEVICE static constexpr LaneMap with_parts(LaneMap map) {
    return {map.rows, {2 * map.columns.run, map.columns.lane_bits}};
  }
  template <class Part> using Both = Fragment<T, Part::extent, depth, with_parts(Part::lane_map)>;
  template <class Tile> struct ByElements : Tile {
    static constexpr int piece_bytes = sizeof(T);
  };
  static constexpr bool on_tensor_cores = Real::A::lane_map.columns.lanes() != 1;

 public:
  // mma.sync takes one part of two rows in adjacent registers, so loading both parts at once would cost moves.
  struct A : Both<typename Real::A> {
    template <class Tile> ESTOC_DEVICE void load(const Tile& tile, u32 first_row, u32 first_k, u32 step) {
      using Source = Conditional<on_tensor_cores, ByElements<Tile>, Tile>;
      Both<typename Real::A>::load(Source{tile}, first_row, first_k, step);
    }
  };
  struct B : Both<typename Real::B> {
    ESTOC_DEVICE void load(const auto& tile, u32 first_column, u32 first_k, u32 step) {
      Both<typename Real::B>::load(tile, first_column / 2, first_k, step);
    }
  };
  using Sums = Accumulators<T, rows, columns, with_parts(Real::Sums::map)>;

  ESTOC_DEVICE static void multiply(Sums& acc, const A& a, const B& b) {
    if constexpr (on_tensor_cores)
      multiply_by_parts(acc, a, b);
    else
      multiply_by_lane(acc, a, b);
  }

 private:
  // On SIMT cores. In serpentine order, each FMA reuses an operand of the one before, which avoids most conflicts
  // between register banks.
  ESTOC_DEVICE static void multiply_by_lane(Sums& acc, const A& a, const B& b) {
    constexpr int own_rows = Sums::own_rows, own_columns = Sums::own_columns;
    ESTOC_UNROLL
    for (int index = 0; index < 2 * own_rows * own_columns; ++index) {
      const int of_a = index / (own_rows * own_columns), i = index / own_columns % own_rows;
      const int j = i % 2 == 0 ? index % own_columns : own_columns - 1 - index % own_columns;
      const T y = b.registers[j / 2][j % 2 ^ of_a];
      add_product(acc.values[i][j], a.registers[i][of_a], of_a > j % 2 ? -y : y);
    }
  }

  ESTOC_DEVICE static void multiply_by_parts(Sums& acc, const A& a, const B& b) {
    ESTOC_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int of_a = i / 2, of_sum = i % 2;
      typename Real::A x;
      typename Real::B y;
      typename Real::Sums sums;
      for_each_part(x.registers, a.registers, of_a, [](T& part, T held) { part = held; });
      for_each_part(y.registers, b.registers, of_a ^ of_sum,
                    [&](T& part, T held) { part = of_a > of_sum ? -held : held; });
      for_each_part(sums.values, acc.values, of_sum, [](T& part, T held) { part = held; });
      Real::multiply(sums, x, y);
      for_each_part(sums.values, acc.values, of_sum, [](T part, T& held) { held = part; });
    }
  }

  // Calls visit(each of `parts`, the real or the imaginary part of the same element in `both`).
  template <int own_rows, int own_columns>
  ESTOC_DEVICE static void for_each_part(T (&parts)[own_rows][own_columns], auto& both, int which, auto visit) {
    ESTOC_UNROLL
    for (int i = 0; i < own_rows * own_columns; ++i)
      visit(parts[i / own_columns][i % own_columns], both[i / own_columns][i % own_columns * 2 + which]);
  }
};

}  // namespace estoc::detail
