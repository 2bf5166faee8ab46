// Array, conversions, and the functors that epilogues are written with. Each takes numbers or Arrays.
#pragma once

#include <cmath>
#include <estoc_compat/numbers.hpp>

namespace cutlass {

template <class T, int N, bool RegisterSized = true> struct Array {
  static_assert(estoc::bits_of<T> >= 8, "Array: its elements must have at least 8 bits");
  using Element = T;
  using Storage = T;
  using value_type = T;
  static constexpr int kElements = N, kStorageElements = N;

  T storage[N];

  ESTOC_HOST_DEVICE constexpr T& operator[](int i) { return storage[i]; }
  ESTOC_HOST_DEVICE constexpr const T& operator[](int i) const { return storage[i]; }
  ESTOC_HOST_DEVICE constexpr T& at(int i) { return storage[i]; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr const T& at(int i) const { return storage[i]; }
  ESTOC_HOST_DEVICE constexpr T* data() { return storage; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr const T* data() const { return storage; }
  ESTOC_HOST_DEVICE constexpr T* begin() { return storage; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr const T* begin() const { return storage; }
  ESTOC_HOST_DEVICE constexpr T* end() { return storage + N; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr const T* end() const { return storage + N; }
  ESTOC_HOST_DEVICE static constexpr std::size_t size() { return N; }

  ESTOC_HOST_DEVICE void fill(const T& value) {
    ESTOC_UNROLL
    for (int i = 0; i < N; ++i) storage[i] = value;
  }
  ESTOC_HOST_DEVICE void clear() { fill(T(0)); }
};

template <class T, int N, int Alignment = (estoc::bits_of<T> * N + 7) / 8>
struct alignas(Alignment) AlignedArray : Array<T, N> {};

template <class T, int N> struct sizeof_bits<Array<T, N>> {
  static constexpr int value = N * estoc::bits_of<T>;
};

enum class FloatRoundStyle {
  round_indeterminate,
  round_toward_zero,
  round_to_nearest,
  round_to_nearest_satfinite,
  round_toward_infinity,
  round_toward_neg_infinity,
  round_half_ulp_truncate,
  round_half_ulp_trunc_dntz,
};

namespace detail {

template <FloatRoundStyle style> struct RoundsToNearest {
  static_assert(style == FloatRoundStyle::round_to_nearest, "the FloatRoundStyle must be round_to_nearest");
  static constexpr FloatRoundStyle kRound = style, round_style = style;
};

template <class T> ESTOC_HOST_DEVICE T element_of(const T& number, int /*i*/) { return number; }
template <class T, int N> ESTOC_HOST_DEVICE T element_of(const Array<T, N>& array, int i) { return array[i]; }

template <class Each> ESTOC_HOST_DEVICE Each filled(typename Each::Element value) {
  Each array;
  array.fill(value);
  return array;
}

// Applies a Function to numbers, or to each element of Arrays. Beside an Array, a number serves all the elements.
template <class T, class Function> struct Elementwise {
  static constexpr bool kIsHeavy = false;
  template <class... Operands> ESTOC_HOST_DEVICE T operator()(const Operands&... operands) const {
    return T(Function::of(T(operands)...));
  }
};
template <class T, int N, class Function> struct Elementwise<Array<T, N>, Function> {
  static constexpr bool kIsHeavy = false;
  template <class... Operands> ESTOC_HOST_DEVICE Array<T, N> operator()(const Operands&... operands) const {
    Array<T, N> result;
    ESTOC_UNROLL
    for (int i = 0; i < N; ++i) result[i] = Elementwise<T, Function>()(element_of(operands, i)...);
    return result;
  }
};

// x * y + z, with one rounding for float and double, so that no compiler's choice changes it.
template <class T> ESTOC_HOST_DEVICE T multiply_add(T x, T y, T z) {
  if constexpr (std::is_floating_point_v<T>)
    return std::fma(x, y, z);
  else
    return T(x * y + z);
}

template <bool greatest, bool propagates_nan> struct Extreme {
  template <class T> ESTOC_HOST_DEVICE static T of(T x, T y) {
    if (y != y) return propagates_nan ? y : x;
    if (x != x) return propagates_nan ? x : y;
    return (greatest ? x < y : y < x) ? y : x;
  }
};

}  // namespace detail

// Defines a functor from an expression and its parameters.
#define ESTOC_FUNCTOR(name, expression, ...)                                                \
  struct name##_function {                                                                  \
    template <class T> ESTOC_HOST_DEVICE static auto of(__VA_ARGS__) { return expression; } \
  };                                                                                        \
  template <class T> struct name : ::cutlass::detail::Elementwise<T, name##_function> {};

ESTOC_FUNCTOR(plus, x + y, T x, T y)
ESTOC_FUNCTOR(minus, x - y, T x, T y)
ESTOC_FUNCTOR(multiplies, (x * y), T x, T y)
ESTOC_FUNCTOR(divides, x / y, T x, T y)
ESTOC_FUNCTOR(negate, -x, T x)
ESTOC_FUNCTOR(square, (x * x), T x)
ESTOC_FUNCTOR(absolute_value_op, x < T(0) ? T(-x) : x, T x)
ESTOC_FUNCTOR(fast_exp_op, std::exp(detail::Real<T>(x)), T x)
ESTOC_FUNCTOR(fast_tanh_op, std::tanh(detail::Real<T>(x)), T x)
ESTOC_FUNCTOR(homogeneous_multiply_add, detail::multiply_add(x, y, z), T x, T y, T z)

template <class A, class B = A, class C = A> struct multiply_add : homogeneous_multiply_add<C> {};
template <class T, bool PropagateNaN = false>
struct maximum : detail::Elementwise<T, detail::Extreme<true, PropagateNaN>> {};
template <class T, bool PropagateNaN = false>
struct minimum : detail::Elementwise<T, detail::Extreme<false, PropagateNaN>> {};
template <class T> struct maximum_with_nan_propagation : maximum<T, true> {};
template <class T> struct minimum_with_nan_propagation : minimum<T, true> {};

template <class T> ESTOC_HOST_DEVICE T fast_exp(T x) { return fast_exp_op<T>()(x); }
template <class T> ESTOC_HOST_DEVICE T fast_tanh(T x) { return fast_tanh_op<T>()(x); }
template <class T> ESTOC_HOST_DEVICE T fast_max(T x, T y) { return maximum<T>()(x, y); }
template <class T> ESTOC_HOST_DEVICE T fast_min(T x, T y) { return minimum<T>()(x, y); }

#define ESTOC_ARRAY_OPERATOR(symbol, Functor)                                                                         \
  template <class T, int N> ESTOC_HOST_DEVICE Array<T, N> operator symbol(Array<T, N> x, Array<T, N> y) {             \
    return Functor<Array<T, N>>()(x, y);                                                                              \
  }                                                                                                                   \
  template <class T, int N> ESTOC_HOST_DEVICE Array<T, N> operator symbol(Array<T, N> x, std::type_identity_t<T> y) { \
    return Functor<Array<T, N>>()(x, y);                                                                              \
  }                                                                                                                   \
  template <class T, int N> ESTOC_HOST_DEVICE Array<T, N> operator symbol(std::type_identity_t<T> x, Array<T, N> y) { \
    return Functor<Array<T, N>>()(x, y);                                                                              \
  }
// NOLINTBEGIN(bugprone-macro-parentheses)
ESTOC_ARRAY_OPERATOR(+, plus)
ESTOC_ARRAY_OPERATOR(-, minus)
ESTOC_ARRAY_OPERATOR(*, multiplies)
ESTOC_ARRAY_OPERATOR(/, divides)
// NOLINTEND(bugprone-macro-parentheses)
#undef ESTOC_ARRAY_OPERATOR

template <class To, class From, FloatRoundStyle Round = FloatRoundStyle::round_to_nearest>
struct NumericConverter : detail::RoundsToNearest<Round> {
  using result_type = To;
  using source_type = From;
  ESTOC_HOST_DEVICE static To convert(const From& value) { return detail::converted<To>(value); }
  ESTOC_HOST_DEVICE To operator()(const From& value) const { return convert(value); }
};

// Every conversion to an integer of 8 bits saturates.
template <class To, class From> using NumericConverterClamp = NumericConverter<To, From>;

template <class To, class From, int N, FloatRoundStyle Round = FloatRoundStyle::round_to_nearest>
struct NumericArrayConverter : detail::RoundsToNearest<Round> {
  using result_type = Array<To, N>;
  using source_type = Array<From, N>;
  ESTOC_HOST_DEVICE static result_type convert(const source_type& values) {
    result_type result;
    ESTOC_UNROLL
    for (int i = 0; i < N; ++i) result[i] = detail::converted<To>(values[i]);
    return result;
  }
  ESTOC_HOST_DEVICE result_type operator()(const source_type& values) const { return convert(values); }
};

}  // namespace cutlass
