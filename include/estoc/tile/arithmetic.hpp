// Arithmetic on single elements, the same for every kernel. Integer accumulators wrap.
#pragma once

#include <estoc/arch/instructions.hpp>

namespace estoc::detail {

// The same value as To(value), in one instruction where there is one.
template <class To, class From> ESTOC_DEVICE To widened(From value) {
  if constexpr (is_same<From, f16> || is_fp8<From>)
    return To(arch::widen(value));
  else
    return To(value);
}

template <class Sum> ESTOC_DEVICE Sum plus(Sum x, Sum y) {
  if constexpr (is_same<Sum, int>)
    return int(u32(x) + u32(y));
  else
    return x + y;
}

template <class Sum, class A, class B> ESTOC_DEVICE void add_product(Sum& sum, A a, B b) {
  using Wide = Conditional<is_same<Sum, int>, u32, Conditional<(sizeof(Sum) < 4), float, Sum>>;
  sum = Sum(widened<Wide>(a) * widened<Wide>(b) + widened<Wide>(sum));
}

// shuffle_xor for values of 32 or 64 bits.
template <class T> ESTOC_DEVICE T from_lane_xor(T value, u32 mask) {
  auto words = reinterpret_bits<Vector<u32, sizeof(T) / 4>>(value);
  ESTOC_UNROLL
  for (u32& word : words.values) word = arch::shuffle_xor(word, mask);
  return reinterpret_bits<T>(words);
}

// An accumulator, one stage's partial sum for it, and their row and column among those that the thread holds.
struct PromotedTerm {
  float &sum, &partial;
  int row, column;
};

// `convert` for a vector of results, two at a time where there is an instruction for that.
template <class D, class From, int count> ESTOC_DEVICE Vector<D, count> rounded(const From (&values)[count]) {
  if constexpr ((is_same<D, f16> || is_same<D, bf16> || is_fp8<D>) && count % 2 == 0) {
    Vector<Conditional<is_fp8<D>, u16, u32>, count / 2> pairs;
    ESTOC_UNROLL
    for (int i = 0; i < count / 2; ++i) pairs.values[i] = arch::pack<D>(float(values[2 * i]), float(values[2 * i + 1]));
    return reinterpret_bits<Vector<D, count>>(pairs);
  } else {
    Vector<D, count> results;
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) results.values[i] = convert<D>(values[i]);
    return results;
  }
}

ESTOC_DEVICE u32 low_bits_of(const void* address) { return u32(reinterpret_cast<u64>(address)); }

}  // namespace estoc::detail
