// CUTLASS's epilogues, on single elements.
#pragma once

#include <estoc_compat/numbers.hpp>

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

template <class Output, int Count, class Accumulator, class Compute, epilogue::thread::ScaleType::Kind scale, bool relu>
struct LinearEpilogue {
  using ElementOutput = Output;
  using ElementAccumulator = Accumulator;
  using ElementCompute = Compute;
  static constexpr int kCount = Count;

  // A pointer, which is to device memory, overrides the value.
  struct Params {
    Compute alpha = Compute(1), beta = Compute(0), threshold = Compute(0);
    const Compute *alpha_ptr = nullptr, *beta_ptr = nullptr;

    Params() = default;
    ESTOC_HOST_DEVICE Params(Compute alpha_value, Compute beta_value = Compute(0))
        : alpha(alpha_value), beta(beta_value) {}
    ESTOC_HOST_DEVICE Params(Compute alpha_value, Compute beta_value, Compute threshold_value)
      requires relu
        : alpha(alpha_value), beta(beta_value), threshold(threshold_value) {}
    // A template, so that a literal 0 is a value.
    template <class Factor>
    ESTOC_HOST_DEVICE Params(Factor* alpha_at, const Compute* beta_at = nullptr)
        : alpha_ptr(alpha_at), beta_ptr(beta_at) {}
  };

  // Whether C must exist.
  static bool may_read_c(const Params& params) {
    using epilogue::thread::ScaleType;
    return scale == ScaleType::NoBetaScaling ||
           (scale == ScaleType::Default && (params.beta_ptr != nullptr || params.beta != Compute(0)));
  }

  template <class Sum, class LoadC> ESTOC_DEVICE static Compute apply(const Params& params, Sum sum, LoadC load_c) {
    using epilogue::thread::ScaleType;
    auto value = Compute(sum);
    if constexpr (scale != ScaleType::Nothing) {
      const Compute alpha = params.alpha_ptr != nullptr ? *params.alpha_ptr : params.alpha;
      value = alpha != Compute(0) ? Compute(value * alpha) : Compute(0);  // as in BLAS, even of a NaN
    }
    if constexpr (scale == ScaleType::NoBetaScaling) value += Compute(load_c());
    if constexpr (scale == ScaleType::Default) {
      const Compute beta = params.beta_ptr != nullptr ? *params.beta_ptr : params.beta;
      if (beta != Compute(0)) value += beta * Compute(load_c());
    }
    return relu && value < params.threshold ? params.threshold : value;
  }
};

template <class Epilogue> inline constexpr bool is_linear_epilogue = false;
template <class Output, int Count, class Accumulator, class Compute, epilogue::thread::ScaleType::Kind scale, bool relu>
inline constexpr bool is_linear_epilogue<LinearEpilogue<Output, Count, Accumulator, Compute, scale, relu>> = true;

}  // namespace detail

namespace epilogue::thread {

// Count, the width of an access, is ignored: the kernel chooses its own. Results round to nearest even, and 8-bit ones
// saturate.
template <class ElementOutput, int Count, class ElementAccumulator = ElementOutput,
          class ElementCompute = ElementOutput, ScaleType::Kind Scale = ScaleType::Default>
using LinearCombination =
    detail::LinearEpilogue<ElementOutput, Count, ElementAccumulator, ElementCompute, Scale, false>;

template <class ElementOutput, int Count, class ElementAccumulator = ElementOutput,
          class ElementCompute = ElementOutput, ScaleType::Kind Scale = ScaleType::Default>
using LinearCombinationRelu =
    detail::LinearEpilogue<ElementOutput, Count, ElementAccumulator, ElementCompute, Scale, true>;

}  // namespace epilogue::thread
}  // namespace cutlass
