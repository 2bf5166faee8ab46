// The MMA of one warp, on any instruction and any target. This header includes the whole warp layer.
#pragma once

#include <estoc/tile/accumulators.hpp>
#include <estoc/tile/fragment.hpp>
#include <estoc/tile/mma_instructions.hpp>

namespace estoc {

// `rows` by `columns` of the result, and `depth` of K in each step.
template <class Instruction_, int rows_, int columns_, int depth_ = Instruction_::k> struct WarpMma {
  using Instruction = Instruction_;
  static constexpr int rows = rows_, columns = columns_, depth = depth_;
  static_assert(rows % Instruction::m == 0 && columns % Instruction::n == 0 && depth % Instruction::k == 0,
                "the instruction's shape must divide the warp's");

 private:
  using I = Instruction;
  static constexpr int a_rows = I::m / I::a_map.rows.lanes(), b_rows = I::n / I::b_map.rows.lanes();

 public:
  using A = Fragment<typename I::A, rows, depth, I::a_map, a_rows>;
  using B = Fragment<typename I::B, columns, depth, I::b_map, b_rows>;
  using Sums = Accumulators<typename I::Sum, rows, columns, I::sum_map>;

  // acc += a * b, for the whole warp.
  ESTOC_DEVICE static void multiply(Sums& acc, const A& a, const B& b) {
    ESTOC_UNROLL
    for (int step = 0; step < steps; ++step) {
      ESTOC_UNROLL
      for (int i = 0; i < m_tiles; ++i) {
        // In serpentine order, so that each instruction shares an operand with the one before it.
        ESTOC_UNROLL
        for (int j = 0; j < n_tiles; ++j) multiply_one(acc, a, b, i, i % 2 == 0 ? j : n_tiles - 1 - j, step);
      }
    }
  }

  // Loads and multiplies the first `k` of K of two shared tiles, from row `first_row` of A and column `first_column`
  // of B.
  template <int k, class ATile, class BTile>
  ESTOC_DEVICE static void multiply_tiles(Sums& acc, const ATile& a_tile, const BTile& b_tile, u32 first_row = 0,
                                          u32 first_column = 0) {
    static_assert(k % depth == 0);
    ESTOC_UNROLL
    for (int step = 0; step < k / depth; ++step) {
      A a;
      B b;
      a.load(a_tile, first_row, 0, step);
      b.load(b_tile, first_column, 0, step);
      multiply(acc, a, b);
    }
  }

 private:
  static constexpr int m_tiles = rows / I::m, n_tiles = columns / I::n, steps = depth / I::k;

  template <int count, class Operand, class Registers>
  ESTOC_DEVICE static void select_registers(Registers& to, const Operand& from, int index, int step) {
    constexpr int k_registers = Operand::row_registers / steps;
    ESTOC_UNROLL
    for (int r = 0; r < count * k_registers; ++r)
      to[r] = from.registers[index * count + r % count][step * k_registers + r / count];
  }

  ESTOC_DEVICE static void multiply_one(Sums& acc, const A& a, const B& b, int i, int j, int step) {
    constexpr int acc_rows = Sums::own_rows / m_tiles, acc_columns = Sums::own_columns / n_tiles;
    typename A::Register x[a_rows * A::row_registers / steps];
    typename B::Register y[b_rows * B::row_registers / steps];
    typename I::Sum d[acc_rows * acc_columns];
    select_registers<a_rows>(x, a, i, step);
    select_registers<b_rows>(y, b, j, step);
    ESTOC_UNROLL
    for (int v = 0; v < acc_rows * acc_columns; ++v)
      d[v] = acc.values[i * acc_rows + v / acc_columns][j * acc_columns + v % acc_columns];
    I::multiply(d, x, y);
    ESTOC_UNROLL
    for (int v = 0; v < acc_rows * acc_columns; ++v)
      acc.values[i * acc_rows + v / acc_columns][j * acc_columns + v % acc_columns] = d[v];
  }
};

}  // namespace estoc
