// On compute capability 10.x only tcgen05 reaches the tensor cores' full rate. The kernels use mma.sync there, at about
// 0.3 of it, so they keep up with a peer only where memory is the limit.
#pragma once

#include <estoc/launch/problem.hpp>

namespace estoc::detail {

constexpr bool lacks_fast_instructions(int capability) { return capability / 10 == 10; }

inline bool is_bound_by_mma_sync(const Problem& problem) {
  const DType type = problem.a.dtype;
  if (type == DType::f64 || (type == DType::f32 && problem.math == Math::exact)) return false;
  double terms = 0, elements = 0;
  if (const ConvShape* conv = problem.conv()) {
    terms = double(product(conv->y_extents())) * double(conv->taps() * conv->channels);
    elements = double(product(conv->x_extents()) + product(conv->w_extents()) + product(conv->y_extents()));
  } else {
    const auto groups = double(product(problem.batch));
    const double m = double(problem.m()) / (problem.groups().ragged == Ragged::m ? groups : 1), n = double(problem.n());
    const double k = double(problem.k()) / (problem.groups().ragged == Ragged::k ? groups : 1);
    terms = m * n * k;
    elements = m * k + k * n + m * n;
  }
  // About 450 TFLOP/s for 16-bit inputs, beside 8 TB/s. The rate halves as the elements' size doubles.
  constexpr double terms_for_each_element = 56;
  return terms > terms_for_each_element * elements;
}

}  // namespace estoc::detail
