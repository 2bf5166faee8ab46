// A strip of the depthwise kernel, slowly, with exactly the terms that define the convolution. The fast way skips some
// zeros and adds others, which is right only if what they multiply is finite. Unrolled loops that chose their terms
// would need many more registers.
#pragma once

#include <estoc/epilogue/functors.hpp>
#include <estoc/kernel/depthwise/strip.hpp>

namespace estoc::detail {

// Adds factor times the source that a tap connects to target (h, w). x has padding, and y has none.
template <KernelSpec spec, class Acc>
ESTOC_DEVICE void add_term(Acc& sum, const Strip<spec>& strip, Acc factor, int t, int r, int s, int h, int w, int c) {
  using S = Strip<spec>;
  const DepthwiseImage& source = strip.arguments.source;
  const int plane = strip.along_d().source(strip.plane, t), i = strip.along_h().source(h, r),
            j = strip.along_w().source(w, s);
  const bool inside = u32(plane) < u32(source.depth) && u32(i) < u32(source.height) && u32(j) < u32(source.width);
  const auto value = arch::load_if(inside, source.at<typename S::Source>(strip.image, plane, i, j, strip.channel + c));
  if (inside || !S::dgrad) add_product(sum, value, factor);
}

// In the order of StripWalk::convolve. weight(c, tap) gives a tap.
template <KernelSpec spec, class Weight, class Epilogue>
ESTOC_DEVICE void convolve_term_by_term(const Strip<spec>& strip, Weight weight, const Epilogue& epilogue) {
  using S = Strip<spec>;
  using Acc = typename S::Acc;
  const DepthwiseImage& target = strip.arguments.target;
  ESTOC_NO_UNROLL
  for (int h = strip.first_row(); h < strip.end_row(); ++h) {
    ESTOC_NO_UNROLL
    for (int k = 0; k < lesser(S::columns().targets, target.width - strip.target_w()) * S::channels; ++k) {
      const int w = strip.target_w() + k / S::channels, c = k % S::channels;
      Acc sum = 0;
      ESTOC_NO_UNROLL
      for (int term = 0; term < S::taps; ++term) {
        const int i = term / (S::taps_d * S::taps_w), r = S::dgrad ? S::taps_h - 1 - i : i;
        const int t = term / S::taps_w % S::taps_d, s = term % S::taps_w;
        add_term(sum, strip, weight(c, (t * S::taps_h + r) * S::taps_w + s), t, r, s, h, w, c);
      }
      *target.at<typename S::Target>(strip.image, strip.plane, h, w, strip.channel + c) =
          convert<typename S::Target>(apply_epilogue(epilogue, sum, Acc(), strip.coordinate(h, w, c)));
    }
  }
}

// Adds the strip's terms for one tap of one channel. The outer strips also take those of the padding that has no steps.
template <KernelSpec spec, class Acc>
ESTOC_DEVICE void correlate_term_by_term(Acc& sum, const Strip<spec>& strip, int c, int tap) {
  using S = Strip<spec>;
  const DepthwiseArguments& arguments = strip.arguments;
  const DepthwiseImage& dy = arguments.target;
  const int t = tap / (S::taps_h * S::taps_w), r = tap / S::taps_w % S::taps_h, s = tap % S::taps_w;
  const StencilAxis axis = S::rows().stencil;
  const int lag =
      (reach_of(axis) - r * axis.dilation) / axis.stride;  // from a step to the row of y that this tap takes
  const int first = strip.first_y == arguments.first_y ? 0 : greater(strip.first_y + lag, 0);
  const int end = strip.end_y == arguments.end_y ? dy.height : lesser(strip.end_y + lag, dy.height);
  ESTOC_NO_UNROLL
  for (int h = first; h < end; ++h) {
    ESTOC_NO_UNROLL
    for (int w = strip.target_w(); w < lesser(strip.target_w() + S::columns().targets, dy.width); ++w) {
      const auto value = *dy.at<typename S::Target>(strip.image, strip.plane, h, w, strip.channel + c);
      add_term(sum, strip, widened<Acc>(value), t, r, s, h, w, c);
    }
  }
}

}  // namespace estoc::detail
