// CuTe's integers and tuples, as far as they describe the shapes and strides of a GEMM. There is no layout algebra.
#pragma once

#include <estoc_compat/functional.hpp>
#include <tuple>
#include <utility>

namespace cute {

using cutlass::half_t, cutlass::bfloat16_t, cutlass::tfloat32_t, cutlass::float_e4m3_t, cutlass::float_e5m2_t,
    cutlass::sizeof_bits, cutlass::sizeof_bits_v, cutlass::ceil_div;
// NOLINTNEXTLINE(misc-unused-using-decls)
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t, std::is_base_of_v, std::is_same,
    std::is_same_v, std::is_void_v, std::remove_cv_t, std::remove_cvref_t, std::remove_pointer_t, std::int32_t,
    std::int64_t, std::int8_t, std::uint32_t, std::uint8_t;

template <auto number> struct C {
  using value_type = decltype(number);
  static constexpr value_type value = number;
  ESTOC_HOST_DEVICE constexpr operator value_type() const { return number; }
  ESTOC_HOST_DEVICE constexpr value_type operator()() const { return number; }
};
template <int number> using Int = C<number>;
template <bool truth> using bool_constant = C<truth>;
using true_type = C<true>;
using false_type = C<false>;

#define ESTOC_INT(number) using _##number = Int<number>;
#define ESTOC_INTS(a, b, c, d) ESTOC_INT(a) ESTOC_INT(b) ESTOC_INT(c) ESTOC_INT(d)
ESTOC_INTS(0, 1, 2, 3)
ESTOC_INTS(4, 5, 6, 7)
ESTOC_INTS(8, 9, 10, 12)
ESTOC_INTS(16, 24, 32, 40)
ESTOC_INTS(48, 56, 64, 80)
ESTOC_INTS(96, 112, 128, 144)
ESTOC_INTS(160, 176, 192, 208)
ESTOC_INTS(224, 240, 256, 512)
#undef ESTOC_INTS
#undef ESTOC_INT

namespace detail {

template <std::size_t index, class T> struct Leaf {
  T value{};  // with no_unique_address, GCC 12 lets an empty one overwrite its neighbours
};

template <class Indices, class... T> struct Leaves;
template <std::size_t... index, class... T> struct Leaves<std::index_sequence<index...>, T...> : Leaf<index, T>... {
  Leaves() = default;
  ESTOC_HOST_DEVICE constexpr Leaves(const T&... values)
    requires(sizeof...(T) > 0)
      : Leaf<index, T>{values}... {}
  template <class... U>
  ESTOC_HOST_DEVICE constexpr Leaves(const Leaves<std::index_sequence<index...>, U...>& other)
      : Leaf<index, T>{static_cast<T>(static_cast<const Leaf<index, U>&>(other).value)}... {}
};

}  // namespace detail

template <class... T> struct tuple : detail::Leaves<std::index_sequence_for<T...>, T...> {
  using detail::Leaves<std::index_sequence_for<T...>, T...>::Leaves;
};
template <class... T> using Shape = tuple<T...>;
template <class... T> using Stride = tuple<T...>;

template <std::size_t index, class T> ESTOC_HOST_DEVICE constexpr const T& get(const detail::Leaf<index, T>& leaf) {
  return leaf.value;
}
template <std::size_t index, class T> ESTOC_HOST_DEVICE constexpr T& get(detail::Leaf<index, T>& leaf) {
  return leaf.value;
}
template <std::size_t index, class T> ESTOC_HOST_DEVICE constexpr T&& get(detail::Leaf<index, T>&& leaf) {
  return static_cast<T&&>(leaf.value);
}

template <class... T> ESTOC_HOST_DEVICE constexpr tuple<T...> make_tuple(const T&... values) { return {values...}; }
template <class... T> ESTOC_HOST_DEVICE constexpr tuple<T...> make_shape(const T&... values) { return {values...}; }
template <class... T> ESTOC_HOST_DEVICE constexpr tuple<T...> make_stride(const T&... values) { return {values...}; }

template <class... T> ESTOC_HOST_DEVICE constexpr Int<sizeof...(T)> rank(const tuple<T...>& /*any*/) { return {}; }
template <class Tuple> inline constexpr int rank_v = decltype(rank(Tuple{}))::value;

// One extent, or the product of all.
template <std::size_t index, class... T> ESTOC_HOST_DEVICE constexpr auto size(const tuple<T...>& shape) {
  return get<index>(shape);
}
template <std::size_t... index, class... T>
ESTOC_HOST_DEVICE constexpr auto size(const detail::Leaves<std::index_sequence<index...>, T...>& shape) {
  return (1 * ... * get<index>(shape));
}

// Adds `last` until the tuple has that rank.
template <std::size_t wanted, std::size_t... index, class... T, class Last>
ESTOC_HOST_DEVICE constexpr auto append(const detail::Leaves<std::index_sequence<index...>, T...>& first, Last last) {
  if constexpr (sizeof...(T) >= wanted)
    return tuple<T...>(get<index>(first)...);
  else
    return append<wanted>(tuple<T..., Last>(get<index>(first)..., last), last);
}

template <std::size_t... index, class... T, class... U>
ESTOC_HOST_DEVICE constexpr bool operator==(const detail::Leaves<std::index_sequence<index...>, T...>& x,
                                            const tuple<U...>& y) {
  return ((get<index>(x) == get<index>(y)) && ...);
}

template <std::size_t... index, class... T>
std::ostream& operator<<(std::ostream& out, const detail::Leaves<std::index_sequence<index...>, T...>& values) {
  out << '(';
  ((out << (index == 0 ? "" : ",") << get<index>(values)), ...);
  return out << ')';
}

}  // namespace cute

template <class... T> struct std::tuple_size<cute::tuple<T...>> : std::integral_constant<std::size_t, sizeof...(T)> {};
template <std::size_t index, class... T>
struct std::tuple_element<index, cute::tuple<T...>> : std::tuple_element<index, std::tuple<T...>> {};
