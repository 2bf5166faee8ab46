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

template <class Acc>
Acc direct_dgrad(const Problem& problem, i64 image, i64 h, i64 w, i64 channel, const Worker& worker) {
  const ConvShape& shape = *problem.conv();
  const MatrixBatch &dy = problem.a, &weights = problem.b;
  const i64 first_filter = channel / shape.channels * shape.filters;
  double sum = 0;
  with_input_type<Acc>(dy.dtype, [&]<class T>(T) {
    const auto at = [](const MatrixBatch& array, i64 i, i64 j, i64 row, i64 column) {
      return double(
          convert<Acc>(reinterpret_cast<const T*>(array.data)[i * array.batch_strides[0] + j * array.batch_strides[1] +
                                                              row * array.row_stride + column * array.column_stride]));
    };
    for (i64 r = 0; r < shape.h().taps && !std::isnan(sum); ++r)
      for (i64 s = 0, p = output_for(shape.h(), h, r); p >= 0 && s < shape.w().taps && !std::isnan(sum); ++s) {
        const i64 q = output_for(shape.w(), w, s);
        for (i64 k = first_filter; q >= 0 && k < first_filter + shape.filters && !std::isnan(sum); ++k)
          sum += at(dy, image, p, q, k) * at(weights, k, r, s, channel % shape.channels);
        worker.check_interrupt();
      }
  });
  return Acc(sum);
}

}  // namespace estoc::detail::cpu
