// Recomputes elements of dgrad by their definition. A tap that reaches past the edge of dy contributes nothing, but
// packing puts a zero there, and zero times a non-finite weight is NaN. So each NaN is computed again without those
// terms.
#pragma once

#include <cmath>

#include "device/cpu/pack.hpp"
#include "device/cpu/thread_pool.hpp"

namespace estoc::detail::cpu {

template <class Acc> bool are_finite(const Acc* acc, i64 count) {
  int non_finite = 0;
  for (i64 i = 0; i < count; ++i) non_finite |= int(!std::isfinite(acc[i]));
  return non_finite == 0;
}

// The index in dy from which a tap reaches a pixel of x, or -1.
inline i64 output_for(const ConvAxis& axis, i64 pixel, i64 tap) {
  const i64 start = pixel + axis.padding - tap * axis.dilation;
  return start >= 0 && start % axis.stride == 0 && start / axis.stride < axis.outputs() ? start / axis.stride : -1;
}

template <class Acc> Acc direct_dgrad(const Problem& problem, const Coordinates& element, const Worker& worker) {
  const ConvShape& shape = *problem.conv();
  const i64 first_filter = element[4] / shape.channels * shape.filters;
  const Coordinates dy_strides = strides_of(problem.a), weight_strides = strides_of(problem.b);
  double sum = 0;
  const auto for_each_tap = [&](const ConvAxis& axis, i64 pixel, auto visit) {
    for (i64 tap = 0; tap < axis.taps && !std::isnan(sum); ++tap) {
      if (const i64 output = output_for(axis, pixel, tap); output >= 0) visit(tap, output);
      worker.check_interrupt();
    }
  };
  const auto add_terms = [&](const Coordinates& in_dy, const Coordinates& in_weights) {
    with_input_type<Acc>(problem.a.dtype, [&]<class T>(T) {
      const T* dy = reinterpret_cast<const T*>(problem.a.data) + dot(in_dy, dy_strides);
      const T* weights = reinterpret_cast<const T*>(problem.b.data) + dot(in_weights, weight_strides);
      for (i64 k = 0; k < shape.filters && !std::isnan(sum); ++k)
        sum += double(convert<Acc>(dy[k * dy_strides[4]])) * double(convert<Acc>(weights[k * weight_strides[0]]));
    });
  };
  for_each_tap(shape.d(), element[1], [&](i64 t, i64 z) {
    for_each_tap(shape.h(), element[2], [&](i64 r, i64 p) {
      for_each_tap(shape.w(), element[3], [&](i64 s, i64 q) {
        add_terms({element[0], z, p, q, first_filter}, {first_filter, t, r, s, element[4] % shape.channels});
      });
    });
  });
  return Acc(sum);
}

}  // namespace estoc::detail::cpu
