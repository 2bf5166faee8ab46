#include "device/cpu/microkernel.hpp"

namespace estoc::detail::cpu {
namespace {

// a(k, row) points to one element for the whole row, or to one for each column.
template <InstructionSet set, bool for_each_column, class Sum, class Left>
[[gnu::always_inline]] inline void multiply_tile(i64 depth, Left a, const Sum* b, const Sum* from, Sum* to) {
  constexpr int vector_bytes = int(set), rows = Microkernel<Sum>{set}.rows;
  using Vector = typename VectorOf<Sum, vector_bytes>::Type;
  constexpr int count = 2 * rows;
  Vector sums[count];
#pragma GCC unroll 24
  for (int i = 0; i < count; ++i) sums[i] = Vector{};
  if (from != nullptr)
    for (int line = 0; line < count * vector_bytes; line += 64)
      __builtin_prefetch(reinterpret_cast<const char*>(from) + line);

  const auto* across = reinterpret_cast<const Vector*>(b);
#pragma GCC unroll 4
  for (i64 k = 0; k < depth; ++k, across += 2) {
    const Vector left = across[0], right = across[1];
#pragma GCC unroll 12
    for (i64 row = 0; row < rows; ++row) {
      if constexpr (for_each_column) {
        sums[2 * row] += reinterpret_cast<const Vector*>(a(k, row))[0] * left;
        sums[2 * row + 1] += reinterpret_cast<const Vector*>(a(k, row))[1] * right;
      } else {
        sums[2 * row] += *a(k, row) * left;
        sums[2 * row + 1] += *a(k, row) * right;
      }
    }
  }
  if (from != nullptr) {
#pragma GCC unroll 24
    for (int i = 0; i < count; ++i) sums[i] += reinterpret_cast<const Vector*>(from)[i];
  }
#pragma GCC unroll 24
  for (int i = 0; i < count; ++i) reinterpret_cast<Vector*>(to)[i] = sums[i];
}

}  // namespace

template <class Sum>
void Microkernel<Sum>::multiply(i64 steps, const Sum* a, const Sum* b, const Sum* from, Sum* to) const {
  run_with(set, [=]<InstructionSet chosen>(Using<chosen>) {
    const auto element = [=](i64 k, i64 row) { return a + k * Microkernel{chosen}.rows + row; };
    multiply_tile<chosen, false>(steps, element, b, from, to);
  });
}

template <class Sum>
void Microkernel<Sum>::multiply_columns(i64 steps, const Sum* a, const i64* offsets, i64 pitch, const Sum* b,
                                        const Sum* from, Sum* to) const {
  run_with(set, [=]<InstructionSet chosen>(Using<chosen>) {
    const auto elements = [=](i64 k, i64 row) { return a + offsets[k] + row * pitch; };
    multiply_tile<chosen, true>(steps, elements, b, from, to);
  });
}

template struct Microkernel<float>;
template struct Microkernel<double>;
template struct Microkernel<u32>;

}  // namespace estoc::detail::cpu
