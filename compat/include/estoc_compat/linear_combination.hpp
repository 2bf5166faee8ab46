// The epilogues of CUTLASS 2.
#pragma once

#include <estoc_compat/activations.hpp>

namespace cutlass {

namespace epilogue::thread {

struct ScaleType {
  enum Kind {
    Default,           // alpha * sum + beta * C
    NoBetaScaling,     // alpha * sum + C
    OnlyAlphaScaling,  // alpha * sum
    Nothing,           // sum
  };
};

}  // namespace epilogue::thread

namespace detail {

// alpha * sum + beta * c. As in BLAS, a term whose factor is 0 does not count even if it is NaN.
template <class T, class Sum> ESTOC_HOST_DEVICE T linear_combination(T alpha, Sum sum, T beta, T c) {
  // The selection comes first, since ptxas serializes wgmma if its accumulators are rounded one by one.
  const T term = converted<T>(unwrapped(alpha) != 0 ? sum : Sum(0));
  // A conversion inside a conditional would be a branch.
  const auto scaled_c = unwrapped(T(beta * c)), nothing = decltype(scaled_c)(-0.0F);
  const auto addend = unwrapped(beta) != 0 ? scaled_c : nothing;
  if constexpr (is_narrow_float<T>)
    return T(float(alpha * term) + addend);
  else
    return multiply_add(alpha, term, addend);
}

// What follows the linear combination is given its Arguments, and the value.
template <class T> struct NoActivation {
  using Arguments = NoArguments;
  ESTOC_HOST_DEVICE static T apply(const Arguments& /*arguments*/, T value) { return value; }
};

template <class T> struct ThresholdRelu {
  struct Arguments {
    T threshold = T(0);
  };
  ESTOC_HOST_DEVICE static T apply(const Arguments& arguments, T value) {
    const T threshold = arguments.threshold;
    return value < threshold ? threshold : value;
  }
};

// Integers saturate anyway as they are converted.
template <class T, class Output> struct ClampedTo : NoActivation<T> {
  ESTOC_HOST_DEVICE static T apply(const NoArguments& /*arguments*/, T value) {
    if constexpr (std::is_integral_v<Output> || sizeof(Output) > sizeof(T)) return value;
    return estoc::detail::clamped(value, T(lowest<Output>), T(largest<Output>));
  }
};

template <class Output, int Count, class Accumulator, class Compute, epilogue::thread::ScaleType::Kind scale,
          FloatRoundStyle round, class Activation, class Source = Output>
class LinearEpilogue : public RoundsToNearest<round> {
  using ScaleType = epilogue::thread::ScaleType;
  using More = typename Activation::Arguments;

 public:
  using ElementOutput = Output;
  using ElementD = Output;
  using ElementSource = Source;
  using ElementC = Source;
  using ElementAccumulator = Accumulator;
  using ElementCompute = Compute;
  using ElementScalar = Compute;
  using FragmentOutput = Array<Output, Count>;
  using FragmentSource = Array<Source, Count>;
  using FragmentAccumulator = Array<Accumulator, Count>;
  using FragmentCompute = Array<Compute, Count>;
  using ComputeFragment = FragmentCompute;
  static constexpr int kCount = Count;
  static constexpr ScaleType::Kind kScale = scale;
  static constexpr bool kIsHeavy = false;

  // A pointer, which is to device memory, overrides the value.
  struct Params : More {
    Compute alpha = Compute(1), beta = Compute(0);
    const Compute *alpha_ptr = nullptr, *beta_ptr = nullptr;

    Params() = default;
    ESTOC_HOST_DEVICE Params(Compute alpha_value, Compute beta_value = Compute(0))
        : alpha(alpha_value), beta(beta_value) {}
    // With a threshold, or a slope.
    ESTOC_HOST_DEVICE Params(Compute alpha_value, Compute beta_value, Compute third)
      requires(!std::is_empty_v<More>)
        : More{third}, alpha(alpha_value), beta(beta_value) {}
    // A template, so that a literal 0 is a value.
    template <class Factor>
    ESTOC_HOST_DEVICE Params(Factor* alpha_at, const Compute* beta_at = nullptr)
        : alpha_ptr(alpha_at), beta_ptr(beta_at) {}
  };

  ESTOC_HOST_DEVICE explicit LinearEpilogue(const Params& params)
      : more_(params),
        alpha_(scale == ScaleType::Nothing   ? Compute(1)
               : params.alpha_ptr != nullptr ? *params.alpha_ptr
                                             : params.alpha),
        beta_(scale != ScaleType::Default  ? Compute(scale == ScaleType::NoBetaScaling ? 1 : 0)
              : params.beta_ptr != nullptr ? *params.beta_ptr
                                           : params.beta) {}

  // For the host, which cannot read through the pointers.
  static bool may_read_c(const Params& params) {
    return scale == ScaleType::NoBetaScaling ||
           (scale == ScaleType::Default && (params.beta_ptr != nullptr || params.beta != Compute(0)));
  }
  [[nodiscard]] ESTOC_HOST_DEVICE bool is_source_needed() const { return beta_ != Compute(0); }
  // The epilogue always gets the whole sum.
  ESTOC_HOST_DEVICE void set_k_partition(int /*slice*/, int /*slices*/) {}

  template <class Sum, class C> [[nodiscard]] ESTOC_HOST_DEVICE Compute apply(Sum sum, C c) const {
    return Activation::apply(more_, linear_combination(alpha_, sum, beta_, converted<Compute>(c)));
  }

  ESTOC_HOST_DEVICE FragmentOutput operator()(const FragmentAccumulator& sums, const FragmentSource& c = {}) const {
    FragmentOutput result;
    ESTOC_UNROLL
    for (int i = 0; i < Count; ++i) result[i] = converted<Output>(apply(sums[i], c[i]));
    return result;
  }

 private:
  More more_;
  Compute alpha_, beta_;
};

// Not if a program has derived its own from it.
template <class Epilogue> inline constexpr bool is_linear_epilogue = false;
template <class Output, int Count, class Accumulator, class Compute, epilogue::thread::ScaleType::Kind scale,
          FloatRoundStyle round, class Activation, class Source>
inline constexpr bool
    is_linear_epilogue<LinearEpilogue<Output, Count, Accumulator, Compute, scale, round, Activation, Source>> = true;

}  // namespace detail

// Results round to nearest even, and 8-bit ones saturate.
namespace epilogue::thread {

#define ESTOC_PARAMETERS                                                       \
  class Output, int Count, class Accumulator = Output, class Compute = Output, \
                                 ScaleType::Kind Scale = ScaleType::Default,   \
                                 FloatRoundStyle Round = FloatRoundStyle::round_to_nearest
#define ESTOC_LINEAR(...) \
  cutlass::detail::LinearEpilogue<Output, Count, Accumulator, Compute, Scale, Round, __VA_ARGS__>

template <ESTOC_PARAMETERS, class Source = Output>
using LinearCombination = ESTOC_LINEAR(cutlass::detail::NoActivation<Compute>, Source);
template <ESTOC_PARAMETERS> using LinearCombinationRelu = ESTOC_LINEAR(cutlass::detail::ThresholdRelu<Compute>);
template <ESTOC_PARAMETERS> using LinearCombinationRelu0 = ESTOC_LINEAR(cutlass::detail::OnNumbers<ReLu, Compute>);
template <ESTOC_PARAMETERS> using LinearCombinationClamp = ESTOC_LINEAR(cutlass::detail::ClampedTo<Compute, Output>);
template <template <class> class Activation, ESTOC_PARAMETERS, bool IsHeavy = false>
using LinearCombinationGeneric = ESTOC_LINEAR(cutlass::detail::OnNumbers<Activation, Compute>);
template <ESTOC_PARAMETERS> using LinearCombinationGELU = ESTOC_LINEAR(cutlass::detail::OnNumbers<GELU, Compute>);
template <ESTOC_PARAMETERS> using LinearCombinationSilu = ESTOC_LINEAR(cutlass::detail::OnNumbers<SiLu, Compute>);
template <ESTOC_PARAMETERS> using LinearCombinationSigmoid = ESTOC_LINEAR(cutlass::detail::OnNumbers<Sigmoid, Compute>);
template <ESTOC_PARAMETERS>
using LinearCombinationHardSwish = ESTOC_LINEAR(cutlass::detail::OnNumbers<HardSwish, Compute>);
template <ESTOC_PARAMETERS>
using LinearCombinationLeakyRelu = ESTOC_LINEAR(cutlass::detail::OnNumbers<LeakyReLU, Compute>);

#undef ESTOC_LINEAR
#undef ESTOC_PARAMETERS

template <class Output, int Count, class Accumulator = Output>
using Convert = LinearCombination<Output, Count, Accumulator, Accumulator, ScaleType::Nothing>;

}  // namespace epilogue::thread
}  // namespace cutlass
