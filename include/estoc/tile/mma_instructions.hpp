// The MMA instructions that a WarpMma is built from. Each has the types A, B and Sum, the shape m, n and k, a LaneMap
// for each matrix, and multiply(acc, a, b) over one lane's registers: accumulators row by row, and operands with K
// slowest.
#pragma once

#include <estoc/tile/arithmetic.hpp>
#include <estoc/tile/instruction_shape.hpp>
#include <estoc/tile/lane_map.hpp>

namespace estoc {

// FMAs on the CUDA cores, for any number type. With `k` = 4, 8-bit integers use dp4a.
template <class A_, class B_ = A_, class Sum_ = SumOf<A_>, LaneMap map = lane_grid(arch::warp_size / 8, 8),
          int k_ = bits_of<A_> <= 8 ? 32 / bits_of<A_> : 1>
struct Simt {
  using A = A_;
  using B = B_;
  using Sum = Sum_;
  static constexpr int m = map.rows.period(), n = map.columns.period(), k = k_;
  static constexpr LaneMap a_map{map.rows, {k}}, b_map{map.columns, {k}}, sum_map = map;

  template <class ARegister, class BRegister, int a_count, int b_count>
  ESTOC_DEVICE static void multiply(Sum (&acc)[map.rows.run * map.columns.run], const ARegister (&a)[a_count],
                                    const BRegister (&b)[b_count]) {
    constexpr int rows = map.rows.run, columns = map.columns.run, steps = a_count / rows;
    static_assert(b_count / columns == steps, "the elements of A and B must have one size");
    ESTOC_UNROLL
    for (int i = 0; i < steps * rows * columns; ++i) {
      const int step = i / (rows * columns), row = i / columns % rows, column = i % columns;
      add<k / steps>(acc[row * columns + column], a[step * rows + row], b[step * columns + column]);
    }
  }

 private:
  template <class T> ESTOC_DEVICE static T unpack(u32 word, int position) {
    using Bits = detail::Conditional<sizeof(T) == 1, u8, u16>;
    return detail::reinterpret_bits<T>(Bits(word >> position * bits_of<T> & ((1U << bits_of<T>)-1)));
  }

  template <int count, class X, class Y> ESTOC_DEVICE static void add(Sum& sum, X a, Y b) {
    if constexpr (count == 4 && detail::is_plain_integer<A> && detail::is_same<Sum, int>) {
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

  template <class Accumulators, class ARegisters, class BRegisters>
  ESTOC_DEVICE static void multiply(Accumulators& acc, const ARegisters& a, const BRegisters& b) {
    arch::mma<A, B, m, n, k, combine>(acc, a, b);
  }
};

// Floats on a tf32 instruction. They are rounded to tf32, or with Math::tf32x3 split into a high and a low tf32; of the
// four products, low * low is left out.
template <class Instruction, Math math> struct FloatsAsTf32 : Instruction {
  using A = float;
  using B = float;

  template <int count, int a_count, int b_count>
  ESTOC_DEVICE static void multiply(float (&acc)[count], const float (&a)[a_count], const float (&b)[b_count]) {
    const Split<a_count> x(a);
    const Split<b_count> y(b);
    if constexpr (math == Math::tf32x3) {
      // Tensor cores truncate as they accumulate, so over a long K the small products would be lost. They go into a
      // zeroed partial sum, which is then added in f32.
      float partial[count] = {};
      Instruction::multiply(partial, x.low, y.high);
      Instruction::multiply(partial, x.high, y.low);
      // An infinite input makes the small products NaN, while high * high is right.
      ESTOC_UNROLL
      for (float& value : partial) value = value == value ? value : 0;  // NOLINT(misc-redundant-expression)
      Instruction::multiply(partial, x.high, y.high);
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) acc[i] += partial[i];
    } else {
      Instruction::multiply(acc, x.high, y.high);
    }
  }

 private:
  template <int count> struct Split {
    tf32 high[count], low[count];

    ESTOC_DEVICE explicit Split(const float (&values)[count]) {
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) {
        high[i] = math == Math::tf32x3 ? truncated(values[i]) : arch::round_to_tf32(values[i]);
        low[i] = rounded_half_up(values[i] - float(high[i]));
      }
    }
  };

  // Unlike rounding, this cannot overflow. Adding zero first sets the bit that keeps a NaN a NaN.
  ESTOC_DEVICE static tf32 truncated(float value) { return detail::reinterpret_bits<tf32>(value + 0.0F); }
  // The instruction drops the low bits, which completes the rounding.
  ESTOC_DEVICE static tf32 rounded_half_up(float value) {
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

// The tensor cores if the target has them for these types, else SIMT. Its shape divides 16 x 16 x 32 bytes of K.
template <class A, class B = A, class Sum = SumOf<A>, TileShape shape = detail::best_instruction_here<A, B, Sum>()>
using BestInstruction =
    detail::Conditional<shape.m != 0, TensorCore<A, B, Sum, shape.m, shape.n, shape.k>, Simt<A, B, Sum>>;

}  // namespace estoc
