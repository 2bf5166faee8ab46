// The product of one warp, on any instruction and any target. This header brings the whole warp layer.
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

  // sums += a * b, for the whole warp.
  ESTOC_DEVICE static void multiply(Sums& sums, const A& a, const B& b) {
    ESTOC_UNROLL
    for (int step = 0; step < steps; ++step) {
      ESTOC_UNROLL
      for (int i = 0; i < down; ++i) {
        // Back and forth, so that each instruction shares an operand with the one before it.
        ESTOC_UNROLL
        for (int j = 0; j < across; ++j) multiply_one(sums, a, b, i, i % 2 == 0 ? j : across - 1 - j, step);
      }
    }
  }

  // Loads and multiplies the first `k` of K of two shared tiles, from row `first_row` of A and column `first_column`
  // of B.
  template <int k, class ATile, class BTile>
  ESTOC_DEVICE static void multiply_tiles(Sums& sums, const ATile& a_tile, const BTile& b_tile, u32 first_row = 0,
                                          u32 first_column = 0) {
    static_assert(k % depth == 0);
    ESTOC_UNROLL
    for (int step = 0; step < k / depth; ++step) {
      A a;
      B b;
      a.load(a_tile, first_row, 0, step);
      b.load(b_tile, first_column, 0, step);
      multiply(sums, a, b);
    }
  }

 private:
  static constexpr int down = rows / I::m, across = columns / I::n, steps = depth / I::k;

  template <int count, class Operand, class Registers>
  ESTOC_DEVICE static void pick(Registers& to, const Operand& from, int index, int step) {
    constexpr int along = Operand::row_registers / steps;
    ESTOC_UNROLL
    for (int r = 0; r < count * along; ++r) to[r] = from.registers[index * count + r % count][step * along + r / count];
  }

  ESTOC_DEVICE static void multiply_one(Sums& sums, const A& a, const B& b, int i, int j, int step) {
    constexpr int high = Sums::own_rows / down, wide = Sums::own_columns / across;
    typename A::Register x[a_rows * A::row_registers / steps];
    typename B::Register y[b_rows * B::row_registers / steps];
    typename I::Sum part[high * wide];
    pick<a_rows>(x, a, i, step);
    pick<b_rows>(y, b, j, step);
    ESTOC_UNROLL
    for (int v = 0; v < high * wide; ++v) part[v] = sums.values[i * high + v / wide][j * wide + v % wide];
    I::multiply(part, x, y);
    ESTOC_UNROLL
    for (int v = 0; v < high * wide; ++v) sums.values[i * high + v / wide][j * wide + v % wide] = part[v];
  }
};

}  // namespace estoc
