#include "device/cpu/microkernel.hpp"

namespace estoc::detail::cpu {
namespace {

// a(k, row) points to one element for the whole row, or to one for each column.
template <InstructionSet set, bool for_each_column, class Acc, class Left>
[[gnu::always_inline]] inline void multiply_tile(i64 steps, Left a, const Acc* b, const Acc* from, Acc* to) {
  constexpr int vector_bytes = int(set), rows = Microkernel<Acc>{set}.rows;
  using Vector = typename VectorOf<Acc, vector_bytes>::Type;
  constexpr int count = 2 * rows;
  Vector acc[count];
#pragma GCC unroll 24
  for (int i = 0; i < count; ++i) acc[i] = Vector{};
  if (from != nullptr)
    for (int byte = 0; byte < count * vector_bytes; byte += 64)
      __builtin_prefetch(reinterpret_cast<const char*>(from) + byte);

  const auto* b_row = reinterpret_cast<const Vector*>(b);
#pragma GCC unroll 4
  for (i64 k = 0; k < steps; ++k, b_row += 2) {
    const Vector left = b_row[0], right = b_row[1];
#pragma GCC unroll 12
    for (i64 row = 0; row < rows; ++row) {
      if constexpr (for_each_column) {
        acc[2 * row] += reinterpret_cast<const Vector*>(a(k, row))[0] * left;
        acc[2 * row + 1] += reinterpret_cast<const Vector*>(a(k, row))[1] * right;
      } else {
        acc[2 * row] += *a(k, row) * left;
        acc[2 * row + 1] += *a(k, row) * right;
      }
    }
  }
  if (from != nullptr) {
#pragma GCC unroll 24
    for (int i = 0; i < count; ++i) acc[i] += reinterpret_cast<const Vector*>(from)[i];
  }
#pragma GCC unroll 24
  for (int i = 0; i < count; ++i) reinterpret_cast<Vector*>(to)[i] = acc[i];
}

}  // namespace

template <class Acc>
void Microkernel<Acc>::multiply(i64 steps, const Acc* a, const Acc* b, const Acc* from, Acc* to) const {
  run_with(set, [=]<InstructionSet chosen>(Using<chosen>) {
    const auto element = [=](i64 k, i64 row) { return a + k * Microkernel{chosen}.rows + row; };
    multiply_tile<chosen, false>(steps, element, b, from, to);
  });
}

template <class Acc>
void Microkernel<Acc>::multiply_columns(i64 steps, const Acc* a, const i64* offsets, i64 pitch, const Acc* b,
                                        const Acc* from, Acc* to) const {
  run_with(set, [=]<InstructionSet chosen>(Using<chosen>) {
    const auto elements = [=](i64 k, i64 row) { return a + offsets[k] + row * pitch; };
    multiply_tile<chosen, true>(steps, elements, b, from, to);
  });
}

template struct Microkernel<float>;
template struct Microkernel<double>;
template struct Microkernel<u32>;

}  // namespace estoc::detail::cpu
