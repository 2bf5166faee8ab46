// CUTLASS's activations, of numbers or of Arrays. Narrow floats are computed as float.
#pragma once

#include <estoc_compat/functional.hpp>

#include <estoc/epilogue/activations.hpp>

namespace cutlass {
namespace detail {

template <class T> struct ScalarOf {
  using type = T;
};
template <class T, int N> struct ScalarOf<Array<T, N>> : ScalarOf<T> {};

struct NoArguments {};
template <class Functor> struct ArgumentsOf {
  using type = NoArguments;
};
template <class Functor>
  requires requires { typename Functor::Arguments; }
struct ArgumentsOf<Functor> {
  using type = typename Functor::Arguments;
};

// Applies a functor, perhaps a program's own, to single numbers. Like CUTLASS it passes Arrays, and those have two
// elements because some functors work on pairs.
template <template <class> class Functor, class T> struct OnNumbers {
  using Pair = Array<T, 2>;
  using Arguments = typename ArgumentsOf<Functor<Pair>>::type;

  template <class... Operands> ESTOC_HOST_DEVICE static T apply(const Arguments& arguments, Operands... operands) {
    Functor<Pair> functor;
    if constexpr (std::is_same_v<Arguments, NoArguments>)
      return functor(filled<Pair>(converted<T>(operands))...)[0];
    else
      return functor(filled<Pair>(converted<T>(operands))..., arguments)[0];
  }
};

}  // namespace detail

namespace epilogue::thread {

ESTOC_FUNCTOR(Identity, x, T x)
ESTOC_FUNCTOR(ReLu, x < T(0) ? T(0) : x, T x)
ESTOC_FUNCTOR(Sigmoid, estoc::sigmoid(cutlass::detail::Real<T>(x)), T x)
ESTOC_FUNCTOR(SiLu, estoc::silu(cutlass::detail::Real<T>(x)), T x)
ESTOC_FUNCTOR(GELU, estoc::gelu(cutlass::detail::Real<T>(x)), T x)
ESTOC_FUNCTOR(GELU_taylor, estoc::gelu_tanh(cutlass::detail::Real<T>(x)), T x)
ESTOC_FUNCTOR(HardSwish, estoc::hardswish(cutlass::detail::Real<T>(x)), T x)
template <class T> struct Tanh : fast_tanh_op<T> {};
template <class T> using ReLU = ReLu<T>;

template <class T> struct LeakyReLU {
  using Scalar = typename cutlass::detail::ScalarOf<T>::type;
  static constexpr bool kIsHeavy = false;
  struct Arguments {
    Scalar leaky_alpha = Scalar(0);
  };

  ESTOC_HOST_DEVICE T operator()(const T& x, Scalar slope) const {
    return cutlass::detail::Elementwise<T, LeakyReLU>()(x, slope);
  }
  ESTOC_HOST_DEVICE T operator()(const T& x, const Arguments& arguments = {}) const {
    return (*this)(x, arguments.leaky_alpha);
  }
  ESTOC_HOST_DEVICE static Scalar of(Scalar x, Scalar slope) { return x > Scalar(0) ? x : Scalar(x * slope); }
};

template <class T> struct Clamp {
  using Scalar = typename cutlass::detail::ScalarOf<T>::type;
  static constexpr bool kIsHeavy = false;
  struct Arguments {
    Scalar lower_bound = Scalar(cutlass::detail::lowest<Scalar>),
           upper_bound = Scalar(cutlass::detail::largest<Scalar>);
  };

  ESTOC_HOST_DEVICE T operator()(const T& x, Scalar low, Scalar high) const {
    return minimum<T, true>()(maximum<T, true>()(x, low), high);
  }
  ESTOC_HOST_DEVICE T operator()(const T& x, const Arguments& arguments = {}) const {
    return (*this)(x, arguments.lower_bound, arguments.upper_bound);
  }
};

}  // namespace epilogue::thread
}  // namespace cutlass
