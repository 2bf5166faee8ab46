// Integer names, function annotations and the few traits that device code needs.
// Device headers include nothing from the standard library: it would triple a kernel's compile time.
#pragma once

// A missing file stops every compiler at once, while after #error they would go on to a hundred syntax errors.
#if __cplusplus <= 201703L
#include "estoc needs C++20: compile with -std=c++20"
#endif

#if defined(__CUDACC__)
#define ESTOC_HOST_DEVICE __host__ __device__ __forceinline__
#define ESTOC_DEVICE __device__ __forceinline__
#define ESTOC_UNROLL _Pragma("unroll")
#define ESTOC_NO_UNROLL _Pragma("unroll 1")
#elif defined(__HIP__)
#define ESTOC_HOST_DEVICE __attribute__((host, device, always_inline)) inline
#define ESTOC_DEVICE __attribute__((device, always_inline)) inline
#define ESTOC_UNROLL _Pragma("unroll")
#define ESTOC_NO_UNROLL _Pragma("unroll 1")
#else
#define ESTOC_HOST_DEVICE inline
#define ESTOC_DEVICE inline
#define ESTOC_UNROLL
#define ESTOC_NO_UNROLL
#endif

namespace estoc {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using s8 = signed char;
using i64 = long long;

template <class T> ESTOC_HOST_DEVICE constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T> ESTOC_HOST_DEVICE constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

namespace detail {

template <class A, class B> inline constexpr bool is_same = false;
template <class A> inline constexpr bool is_same<A, A> = true;

template <bool condition, class Then, class Else> struct Choose {
  using type = Then;
};
template <class Then, class Else> struct Choose<false, Then, Else> {
  using type = Else;
};
template <bool condition, class Then, class Else> using Conditional = typename Choose<condition, Then, Else>::type;

// Consecutive elements that move in one vector access.
template <class T, int count> struct alignas(count * sizeof(T)) Vector {
  T values[count];
};

// Converts to any enumeration. The source that the library generates for a kernel spells its constants with these.
struct Enumerator {
  int value;

  // NOLINTNEXTLINE(google-explicit-constructor)
  template <class Enum> ESTOC_HOST_DEVICE constexpr operator Enum() const { return Enum(value); }
};

template <class T> ESTOC_HOST_DEVICE constexpr T lesser(T a, T b) { return b < a ? b : a; }
template <class T> ESTOC_HOST_DEVICE constexpr T greater(T a, T b) { return a < b ? b : a; }

// The largest power of two, up to `limit`, that divides `value`.
ESTOC_HOST_DEVICE constexpr int power_of_two_in(int value, int limit) { return lesser(value & -value, limit); }

template <class To, class From> ESTOC_HOST_DEVICE To reinterpret_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
#if defined(__CUDACC__)
  memcpy(&to, &from, sizeof(To));
#else
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof(To));
#endif
  return to;
}

}  // namespace detail
}  // namespace estoc
