// The two ways to stream a matrix past a vector.
#pragma once

#include "device/cpu/widening.hpp"

namespace estoc::detail::cpu {

// Wider vectors would only wait for memory.
inline constexpr InstructionSet widest_for_streaming = InstructionSet::avx2;

// Of contiguous elements.
template <class T> struct Lines {
  const T* first;
  i64 pitch, count, length;
};

template <class T, class Sum> void widen_vector(InstructionSet set, const T* from, i64 stride, i64 length, Sum* to) {
  run_with<widest_for_streaming>(set, [=]<InstructionSet chosen>(Using<chosen>) {
    using Reader = VectorReader<chosen, T, Sum>;
    const Reader reader;
    i64 k = 0;
    for (; stride == 1 && k + Reader::lanes <= length; k += Reader::lanes)
      reader.read(from + k, *reinterpret_cast<typename Reader::Vector*>(to + k));
    for (; k < length; ++k) to[k] = reader.widen(from[k * stride]);
  });
}

// The next two take `count` of the lines, each `gap` lines after the last.

template <InstructionSet set, int count, class T, class Sum>
[[gnu::always_inline]] inline void add_some(const T* first, i64 pitch, i64 gap, i64 length, const Sum* x, Sum* sums) {
  using Reader = VectorReader<set, T, Sum>;
  using Vector = typename Reader::Vector;
  const Reader reader;
  Sum factors[count];
  for (int i = 0; i < count; ++i) factors[i] = x[i * gap];
  i64 j = 0;
#pragma GCC unroll 2
  for (; j + Reader::lanes <= length; j += Reader::lanes) {
    Vector sum = *reinterpret_cast<Vector*>(sums + j), values{};
    for (int i = 0; i < count; ++i) {
      reader.read(first + i * gap * pitch + j, values);
      sum += factors[i] * values;
    }
    *reinterpret_cast<Vector*>(sums + j) = sum;
  }
  for (; j < length; ++j)
    for (int i = 0; i < count; ++i) sums[j] += factors[i] * reader.widen(first[i * gap * pitch + j]);
}

template <InstructionSet set, int count, class T, class Sum>
[[gnu::always_inline]] inline void dot_some(const T* first, i64 pitch, i64 gap, i64 length, const Sum* x, Sum* sums) {
  using Reader = VectorReader<set, T, Sum>;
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
  const i64 whole = length / lanes * lanes;
  i64 k = 0;
  for (; k + lanes < whole; k += 2 * lanes) {
    add(even, k);
    add(odd, k + lanes);
  }
  if (k < whole) add(even, k);
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) {
    const Vector both = even[i] + odd[i];
    Sum total{};
    for (int lane = 0; lane < lanes / 2; ++lane) total += both[lane] + both[lane + lanes / 2];
    for (k = whole; k < length; ++k) total += x[k] * reader.widen(first[i * gap * pitch + k]);
    sums[i * gap] += total;
  }
}

// Lines are read side by side from places far apart, which keeps several of the processor's prefetchers busy.
inline constexpr int streams = 4;

// sums[j] += x[i] * lines[i][j]
template <class T, class Sum> void add_lines(InstructionSet set, const Lines<T>& lines, const Sum* x, Sum* sums) {
  run_with<widest_for_streaming>(set, [&]<InstructionSet chosen>(Using<chosen>) {
    const auto [first, pitch, count, length] = lines;
    const i64 gap = count / streams;
    for (i64 i = 0; i < gap; ++i) add_some<chosen, streams>(first + i * pitch, pitch, gap, length, x + i, sums);
    for (i64 i = gap * streams; i < count; ++i) add_some<chosen, 1>(first + i * pitch, 0, 0, length, x + i, sums);
  });
}

// sums[i] += lines[i][k] * x[k]
template <class T, class Sum> void dot_lines(InstructionSet set, const Lines<T>& lines, const Sum* x, Sum* sums) {
  run_with<widest_for_streaming>(set, [&]<InstructionSet chosen>(Using<chosen>) {
    const auto [first, pitch, count, length] = lines;
    const i64 gap = count / streams;
    for (i64 i = 0; i < gap; ++i) dot_some<chosen, streams>(first + i * pitch, pitch, gap, length, x, sums + i);
    for (i64 i = gap * streams; i < count; ++i) dot_some<chosen, 1>(first + i * pitch, 0, 0, length, x, sums + i);
  });
}

}  // namespace estoc::detail::cpu
