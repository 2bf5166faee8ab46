// What a WarpMma is built from. An instruction has the types A, B and Sum, the shape m, n and k, a LaneMap for each
// matrix, and multiply(sums, a, b) over one lane's registers: sums row by row, and operands with K slowest.
#pragma once

#include <estoc/tile/arithmetic.hpp>
#include <estoc/tile/instruction_shape.hpp>
#include <estoc/tile/lane_map.hpp>

namespace estoc {

// The ordinary ALUs, for any number type. With `k` 4, 8-bit integers take one instruction.
template <class A_, class B_ = A_, class Sum_ = SumOf<A_>, LaneMap map = lane_grid(arch::warp_size / 8, 8),
          int k_ = bits_of<A_> <= 8 ? 32 / bits_of<A_> : 1>
struct Simt {
  using A = A_;
  using B = B_;
  using Sum = Sum_;
  static constexpr int m = map.rows.period(), n = map.columns.period(), k = k_;
  static constexpr LaneMap a_map{map.rows, {k}}, b_map{map.columns, {k}}, sum_map = map;

  template <class ARegister, class BRegister, int a_count, int b_count>
  ESTOC_DEVICE static void multiply(Sum (&sums)[map.rows.run * map.columns.run], const ARegister (&a)[a_count],
                                    const BRegister (&b)[b_count]) {
    constexpr int rows = map.rows.run, columns = map.columns.run, steps = a_count / rows;
    static_assert(b_count / columns == steps, "the elements of A and B must have one size");
    ESTOC_UNROLL
    for (int i = 0; i < steps * rows * columns; ++i) {
      const int step = i / (rows * columns), row = i / columns % rows, column = i % columns;
      add<k / steps>(sums[row * columns + column], a[step * rows + row], b[step * columns + column]);
    }
  }

 private:
  template <class T> ESTOC_DEVICE static T unpack(u32 word, int position) {
    using Bits = detail::Conditional<sizeof(T) == 1, u8, u16>;
    return detail::reinterpret_bits<T>(Bits(word >> position * bits_of<T> & ((1U << bits_of<T>)-1)));
  }

  template <int count, class X, class Y> ESTOC_DEVICE static void add(Sum& sum, X a, Y b) {
    if constexpr (count == 4 && detail::is_whole<A> && detail::is_same<Sum, int>) {
      sum = arch::dot4<A, B>(a, b, sum);
    } else if constexpr (count > 1) {
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) add<1>(sum, unpack<A>(a, i), unpack<B>(b, i));
    } else {
      detail::add_product(sum, a, b);
    }
  }
};

// One mma.sync or MFMA instruction; arch::has_mma lists them.
template <class A_, class B_, class Sum_, int m_, int n_, int k_, arch::Combine combine = arch::Combine::multiply_add>
struct TensorCore {
  using A = A_;
  using B = B_;
  using Sum = Sum_;
  static constexpr int m = m_, n = n_, k = k_;

 private:
  static constexpr bool mfma = is_amd(arch::target);
  static constexpr u32 low = mfma ? m - 1 : 0b11, high = arch::warp_size - 1 - low;
  static constexpr int per_register = detail::greater(32 / bits_of<A>, 1);

 public:
  static constexpr LaneMap a_map =
      mfma ? LaneMap{{1, low}, {m * k / 64, high}} : LaneMap{{1, high}, {per_register, low}};
  static constexpr LaneMap b_map = a_map;
  static constexpr LaneMap sum_map =
      mfma ? LaneMap{{sizeof(Sum) == 8 ? 1 : 4, high}, {1, low}} : LaneMap{{1, high}, {2, low}};

  template <class Sums, class ARegisters, class BRegisters>
  ESTOC_DEVICE static void multiply(Sums& sums, const ARegisters& a, const BRegisters& b) {
    arch::mma<A, B, m, n, k, combine>(sums, a, b);
  }
};

// Floats on an instruction for tf32: rounded to it, or with Math::tf32x3 split into two tf32 each, of whose four
// products only the smallest is left out.
template <class Instruction, Math math> struct FloatsAsTf32 : Instruction {
  using A = float;
  using B = float;

  template <int count, int a_count, int b_count>
  ESTOC_DEVICE static void multiply(float (&sums)[count], const float (&a)[a_count], const float (&b)[b_count]) {
    const Parts<a_count> x(a);
    const Parts<b_count> y(b);
    if constexpr (math == Math::tf32x3) {
      // Tensor cores truncate as they add, so over a long K they would lose what the small parts bring.
      float partial[count] = {};
      Instruction::multiply(partial, x.low, y.high);
      Instruction::multiply(partial, x.high, y.low);
      // An infinity makes NaN of the small products. The large one has the right answer.
      ESTOC_UNROLL
      for (float& value : partial) value = value == value ? value : 0;  // NOLINT(misc-redundant-expression)
      Instruction::multiply(partial, x.high, y.high);
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) sums[i] += partial[i];
    } else {
      Instruction::multiply(sums, x.high, y.high);
    }
  }

 private:
  template <int count> struct Parts {
    tf32 high[count], low[count];

    ESTOC_DEVICE explicit Parts(const float (&values)[count]) {
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) {
        high[i] = math == Math::tf32x3 ? truncated(values[i]) : arch::round_to_tf32(values[i]);
        low[i] = half_up(values[i] - float(high[i]));
      }
    }
  };

  // Unlike rounding, this cannot overflow. Adding zero first sets the bit that keeps a NaN a NaN.
  ESTOC_DEVICE static tf32 truncated(float value) { return detail::reinterpret_bits<tf32>(value + 0.0F); }
  // The instruction drops the low bits, which completes the rounding.
  ESTOC_DEVICE static tf32 half_up(float value) {
    return detail::reinterpret_bits<tf32>(detail::reinterpret_bits<u32>(value) + 0x1000);
  }
};

namespace detail {

template <class A, class B, class Sum> ESTOC_HOST_DEVICE constexpr TileShape best_instruction_here() {
  if constexpr (requires { DTypeOf<A>::value; })
    return best_instruction(arch::target, dtype_of<A>, dtype_of<B>, dtype_of<Sum>);
  else
    return {};
}

}  // namespace detail

// The tensor cores if the target has them for these types, else SIMT. Its sides divide 16 by 16 by 32 bytes of K.
template <class A, class B = A, class Sum = SumOf<A>, TileShape shape = detail::best_instruction_here<A, B, Sum>()>
using BestInstruction =
    detail::Conditional<shape.m != 0, TensorCore<A, B, Sum, shape.m, shape.n, shape.k>, Simt<A, B, Sum>>;

}  // namespace estoc
