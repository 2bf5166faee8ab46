// GEMV's inner loops: dot products for a K-major matrix, and AXPY for an MN-major one.
#pragma once

#include "device/cpu/widening.hpp"

namespace estoc::detail::cpu {

// Wider vectors would only wait for memory.
inline constexpr InstructionSet widest_for_streaming = InstructionSet::avx2;

// `count` contiguous rows of `length` elements.
template <class T> struct Rows {
  const T* first;
  i64 pitch, count, length;
};

template <class T, class Acc> void widen_vector(InstructionSet set, const T* from, i64 stride, i64 length, Acc* to) {
  run_with<widest_for_streaming>(set, [=]<InstructionSet chosen>(Using<chosen>) {
    using Reader = VectorReader<chosen, T, Acc>;
    const Reader reader;
    i64 k = 0;
    for (; stride == 1 && k + Reader::lanes <= length; k += Reader::lanes)
      reader.read(from + k, *reinterpret_cast<typename Reader::Vector*>(to + k));
    for (; k < length; ++k) to[k] = reader.widen(from[k * stride]);
  });
}

// The next two take `count` of the rows, each `gap` rows after the last.

template <InstructionSet set, int count, class T, class Acc>
[[gnu::always_inline]] inline void axpy_some(const T* first, i64 pitch, i64 gap, i64 length, const Acc* x, Acc* acc) {
  using Reader = VectorReader<set, T, Acc>;
  using Vector = typename Reader::Vector;
  const Reader reader;
  Acc factors[count];
  for (int i = 0; i < count; ++i) factors[i] = x[i * gap];
  i64 j = 0;
#pragma GCC unroll 2
  for (; j + Reader::lanes <= length; j += Reader::lanes) {
    Vector sum = *reinterpret_cast<Vector*>(acc + j), values{};
    for (int i = 0; i < count; ++i) {
      reader.read(first + i * gap * pitch + j, values);
      sum += factors[i] * values;
    }
    *reinterpret_cast<Vector*>(acc + j) = sum;
  }
  for (; j < length; ++j)
    for (int i = 0; i < count; ++i) acc[j] += factors[i] * reader.widen(first[i * gap * pitch + j]);
}

template <InstructionSet set, int count, class T, class Acc>
[[gnu::always_inline]] inline void dot_some(const T* first, i64 pitch, i64 gap, i64 length, const Acc* x, Acc* acc) {
  using Reader = VectorReader<set, T, Acc>;
  using Vector = typename Reader::Vector;
  constexpr int lanes = Reader::lanes;
  const Reader reader;
  Vector even[count] = {}, odd[count] = {};  // two, to hide the latency of adding
  const auto add = [&](Vector(&parts)[count], i64 k) __attribute__((always_inline)) {
    Vector values{};
    for (int i = 0; i < count; ++i) {
      reader.read(first + i * gap * pitch + k, values);
      parts[i] += *reinterpret_cast<const Vector*>(x + k) * values;
    }
  };
  const i64 vector_end = length / lanes * lanes;
  i64 k = 0;
  for (; k + lanes < vector_end; k += 2 * lanes) {
    add(even, k);
    add(odd, k + lanes);
  }
  if (k < vector_end) add(even, k);
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) {
    const Vector both = even[i] + odd[i];
    Acc total{};
    for (int lane = 0; lane < lanes / 2; ++lane) total += both[lane] + both[lane + lanes / 2];
    for (k = vector_end; k < length; ++k) total += x[k] * reader.widen(first[i * gap * pitch + k]);
    acc[i * gap] += total;
  }
}

// Rows that lie far apart are read together, which keeps several of the processor's prefetchers busy.
inline constexpr int streams = 4;

// acc[j] += x[i] * rows[i][j]
template <class T, class Acc> void axpy_rows(InstructionSet set, const Rows<T>& rows, const Acc* x, Acc* acc) {
  run_with<widest_for_streaming>(set, [&]<InstructionSet chosen>(Using<chosen>) {
    const auto [first, pitch, count, length] = rows;
    const i64 gap = count / streams;
    for (i64 i = 0; i < gap; ++i) axpy_some<chosen, streams>(first + i * pitch, pitch, gap, length, x + i, acc);
    for (i64 i = gap * streams; i < count; ++i) axpy_some<chosen, 1>(first + i * pitch, 0, 0, length, x + i, acc);
  });
}

// acc[i] += rows[i][k] * x[k]
template <class T, class Acc> void dot_rows(InstructionSet set, const Rows<T>& rows, const Acc* x, Acc* acc) {
  run_with<widest_for_streaming>(set, [&]<InstructionSet chosen>(Using<chosen>) {
    const auto [first, pitch, count, length] = rows;
    const i64 gap = count / streams;
    for (i64 i = 0; i < gap; ++i) dot_some<chosen, streams>(first + i * pitch, pitch, gap, length, x, acc + i);
    for (i64 i = gap * streams; i < count; ++i) dot_some<chosen, 1>(first + i * pitch, 0, 0, length, x, acc + i);
  });
}

}  // namespace estoc::detail::cpu
