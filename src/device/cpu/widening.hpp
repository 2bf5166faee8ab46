// Converts inputs to the accumulator type.
#pragma once

#include <array>
#include <bit>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <estoc/core/number.hpp>

#include "device/cpu/instruction_set.hpp"

namespace estoc::detail::cpu {

// A table for FP8, whose conversion has branches.
template <class T, class Acc> auto widening() {
  if constexpr (is_same<T, e4m3> || is_same<T, e5m2>) {
    static const std::array<float, 256> table = [] {
      std::array<float, 256> values{};
      for (int bits = 0; bits < 256; ++bits) values[bits] = std::bit_cast<T>(u8(bits));
      return values;
    }();
    return [values = table.data()](T value) { return Acc(values[value.bits]); };
  } else {
    return [](T value) { return convert<Acc>(value); };
  }
}

#if defined(__x86_64__)
// Compilers do not find these instructions by themselves, and without them narrow types are read far below memory's
// speed.
template <class T> [[gnu::target("avx2,f16c")]] void widen_eight(const T* from, void* to) {
  const __m128i bits = sizeof(T) == 2 ? _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from))
                                      : _mm_loadl_epi64(reinterpret_cast<const __m128i_u*>(from));
  [[maybe_unused]] auto* const wide = static_cast<__m256i_u*>(to);
  if constexpr (is_same<T, f16>) _mm256_storeu_ps(static_cast<float*>(to), _mm256_cvtph_ps(bits));
  if constexpr (is_same<T, bf16>) _mm256_storeu_si256(wide, _mm256_slli_epi32(_mm256_cvtepu16_epi32(bits), 16));
  if constexpr (is_same<T, s8>) _mm256_storeu_si256(wide, _mm256_cvtepi8_epi32(bits));
  if constexpr (is_same<T, u8>) _mm256_storeu_si256(wide, _mm256_cvtepu8_epi32(bits));
}
#endif

// Reads one vector's worth of elements.
template <InstructionSet set, class T, class Acc> struct VectorReader {
  using Vector = typename VectorOf<Acc, int(set)>::Type;
  static constexpr int lanes = int(set) / sizeof(Acc);

  [[gnu::always_inline]] void read(const T* from, Vector& to) const {
#if defined(__x86_64__)
    if constexpr (set == InstructionSet::avx2 && sizeof(T) < sizeof(Acc) && !is_fp8<T>) return widen_eight(from, &to);
#endif
    if constexpr (is_same<T, Acc>) {
      to = *reinterpret_cast<const Vector*>(from);
    } else {
      Acc values[lanes];
      for (int lane = 0; lane < lanes; ++lane) values[lane] = widen(from[lane]);
      to = *reinterpret_cast<const Vector*>(values);
    }
  }

  decltype(widening<T, Acc>()) widen = widening<T, Acc>();
};

}  // namespace estoc::detail::cpu
