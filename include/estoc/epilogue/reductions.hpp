// What the reductions compute, on the CPU and on GPUs alike.
#pragma once

#include <estoc/epilogue/activations.hpp>
#include <estoc/spec/sink_spec.hpp>

namespace estoc::detail {

// The value that stands for padding.
template <SinkKind kind, class Real> ESTOC_HOST_DEVICE Real identity_of() {
  const Real infinity = reinterpret_bits<float>(0x7f800000U);
  return kind == SinkKind::sum ? 0 : kind == SinkKind::min ? infinity : -infinity;
}

// NaN passes through. A partial log-sum-exp is itself a value to reduce, so no reduction needs more state than that.
template <SinkKind kind, class Real, int count> ESTOC_HOST_DEVICE Real reduced(const Real (&values)[count]) {
  namespace math = arch::math;
  if constexpr (kind == SinkKind::logsumexp) {
    const Real most = reduced<SinkKind::max>(values);
    const Real shift = math::abs(most) < identity_of<SinkKind::min, Real>() ? most : 0;
    Real sum = 0;
    ESTOC_UNROLL
    for (const Real value : values) sum += math::exp2((value - shift) * Real(log2_of_e));
    return shift + math::log(sum);
  } else {
    Real all = values[0];
    ESTOC_UNROLL
    for (int i = 1; i < count; ++i)
      all = kind == SinkKind::sum   ? all + values[i]
            : kind == SinkKind::max ? math::maximum(all, values[i])
                                    : math::minimum(all, values[i]);
    return all;
  }
}

template <SinkKind kind, class Real> ESTOC_HOST_DEVICE Real reduced(Real x, Real y) {
  const Real both[] = {x, y};
  return reduced<kind>(both);
}

// Of value_at(first), value_at(first + step) and so on, before `end`. They are taken in batches, which keeps several
// loads in flight and spares most of log-sum-exp's logarithms.
template <SinkKind kind, class Real, int batch = 8, class Index, class ValueAt>
ESTOC_HOST_DEVICE Real reduced_range(Index first, Index end, Index step, ValueAt value_at) {
  Real all = identity_of<kind, Real>();
  ESTOC_NO_UNROLL
  for (; first < end; first += batch * step) {
    Real values[batch];
    ESTOC_UNROLL
    for (int i = 0; i < batch; ++i) values[i] = value_at(lesser<Index>(first + i * step, end - 1));
    ESTOC_UNROLL
    for (int i = 1; i < batch; ++i) values[i] = first + i * step < end ? values[i] : identity_of<kind, Real>();
    all = reduced<kind>(all, reduced<kind>(values));
  }
  return all;
}

// value / scale, with the reciprocal shared by all the values of a block. One Newton step makes up for its error.
class ScaleDivisor {
 public:
  ESTOC_HOST_DEVICE explicit ScaleDivisor(float scale)
      : finite_(arch::math::minimum(scale, 0x1p127F)), reciprocal_(arch::math::reciprocal(scale)) {}

  ESTOC_HOST_DEVICE float operator()(float value) const {
    const float quotient = value * reciprocal_;
    return arch::math::fused_multiply_add(arch::math::fused_multiply_add(quotient, finite_, -value), -reciprocal_,
                                          quotient);
  }

 private:
  float finite_, reciprocal_;
};

// The scale with which the largest of some magnitudes becomes the largest value of Q. It is a normal number, unless
// that magnitude is not finite.
template <class Q> ESTOC_HOST_DEVICE float scale_for(float amax) {
  float largest = 127;
  if constexpr (is_fp8<Q>) largest = Q::largest;
  return amax == 0 ? 1 : arch::math::maximum(arch::math::divide(amax, largest), 0x1p-126F);
}

}  // namespace estoc::detail
