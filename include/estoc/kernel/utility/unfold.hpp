// im2col along H alone, for an image with too few channels to fill a TMA row; see operand/implicit_gemm.hpp.
#pragma once

#include <estoc/kernel/utility/row_grid.hpp>

namespace estoc::detail {

template <int element_bytes> ESTOC_DEVICE void unfold(const UnfoldArguments& arguments) {
  using Bits = BitsOf<element_bytes>;
  constexpr int count = 16 / element_bytes;
  for_each_vector(arguments.grid, [&](Coordinate at) {
    const StridedView& view = arguments.from;
    const int after_gap = at.column - arguments.gap_vectors;
    const auto [pixel, part] = arguments.pixel_vectors.divide(after_gap >= arguments.gap_start ? after_gap : at.column);
    auto [tap, channel] = arguments.channels.divide(count * part);
    const int w = arguments.first_w + int(pixel);
    const bool exists =
        u32(w) < u32(arguments.width) && (at.column < arguments.gap_start || after_gap >= arguments.gap_start);
    const u32 taps = exists ? arguments.taps : 0, channels = arguments.channels.value;
    u32 h = arguments.first_h + at.row * arguments.stride + tap * arguments.dilation;
    const auto [image, depth] = view.depths.divide(at.batch);
    const Bits* from = static_cast<const Bits*>(view.data) + image * view.outer_batch_stride +
                       depth * view.depth_stride + int(h) * view.inner_batch_stride + w * view.row_stride +
                       channel * view.column_stride;
    const i64 to_next_tap = arguments.dilation * view.inner_batch_stride - (channels - 1) * view.column_stride;
    Vector<Bits, count> vector;
    ESTOC_UNROLL
    for (Bits& element : vector.values) {
      element = arch::load_if(tap < taps && h < u32(arguments.height), from);
      const bool last = ++channel == channels;
      from += last ? to_next_tap : view.column_stride;
      channel = last ? 0 : channel;
      h += last ? arguments.dilation : 0;
      tap += u32(last);
    }
    const i64 row = i64(at.batch) * arguments.grid.rows.value + at.row;
    arch::store_if(true, static_cast<Vector<Bits, count>*>(arguments.to) + row * arguments.grid.vectors + at.column,
                   vector);
  });
}

}  // namespace estoc::detail
