// Host only: the geometry of a convolution, which is the same for its three passes.
#pragma once

#include <functional>
#include <span>

#include <estoc/core/config.hpp>
#include <estoc/core/tensor.hpp>

namespace estoc::detail {

// Output i reads x at i * stride - padding + tap * dilation, which counts as zero outside [0, size).
struct ConvAxis {
  i64 size, taps, padding, stride, dilation;
  i64 padding_after;  // negative where a transposed convolution's output padding leaves pixels that no window reaches

  // For a 1x1 convolution, and for an axis that a convolution lacks.
  static constexpr ConvAxis pointwise(i64 size) { return {size, 1, 0, 1, 1, 0}; }

  [[nodiscard]] i64 padded_size() const { return padding + size + padding_after; }
  [[nodiscard]] i64 span() const { return (taps - 1) * dilation + 1; }
  [[nodiscard]] i64 outputs() const { return (padded_size() - span()) / stride + 1; }
  [[nodiscard]] bool is_pointwise() const { return taps == 1 && padding == 0 && padding_after == 0 && stride == 1; }
  bool operator==(const ConvAxis&) const = default;
};

// Channels last: x is (N, H, W, groups * channels), w is (groups * filters, R, S, channels) and y is
// (N, P, Q, groups * filters), with one extent in place of H and W for each spatial axis.
struct ConvShape {
  static constexpr int max_axes = 3;

  ConvPass pass;
  i64 images, groups;
  i64 channels, filters;                // of one group
  int rank;                             // 2 or 3: a convolution of one axis has a height of 1
  std::array<ConvAxis, max_axes> axis;  // the outermost first

  [[nodiscard]] std::span<const ConvAxis> axes() const { return std::span(axis).first(rank); }
  [[nodiscard]] ConvAxis d() const { return rank == 3 ? axis[0] : ConvAxis::pointwise(1); }
  [[nodiscard]] const ConvAxis& h() const { return axis[rank - 2]; }
  [[nodiscard]] const ConvAxis& w() const { return axis[rank - 1]; }

  // `member` is a field or a method of ConvAxis.
  [[nodiscard]] i64 product_of(auto member) const {
    i64 result = 1;
    for (const ConvAxis& each : axes()) result *= std::invoke(member, each);
    return result;
  }
  [[nodiscard]] Dims extents(i64 first, auto member, i64 last) const {
    Dims dims{first};
    for (const ConvAxis& each : axes()) dims.push_back(std::invoke(member, each));
    dims.push_back(last);
    return dims;
  }

  [[nodiscard]] i64 taps() const { return product_of(&ConvAxis::taps); }
  [[nodiscard]] i64 strides() const { return product_of(&ConvAxis::stride); }
  [[nodiscard]] i64 input_pixels() const { return images * product_of(&ConvAxis::size); }
  [[nodiscard]] i64 output_pixels() const { return images * product_of(&ConvAxis::outputs); }
  // That go with each tap along K, or in wgrad along N.
  [[nodiscard]] i64 tap_channels() const { return pass == ConvPass::dgrad ? filters : channels; }
  // Of a group: the channels of x or y that fprop or dgrad writes.
  [[nodiscard]] i64 result_channels() const { return pass == ConvPass::dgrad ? channels : filters; }
  [[nodiscard]] bool is_pointwise() const { return std::ranges::all_of(axes(), &ConvAxis::is_pointwise); }
  [[nodiscard]] bool has_stride_phases() const { return pass == ConvPass::dgrad && strides() > 1; }
  [[nodiscard]] bool is_depthwise() const { return channels == 1 && filters == 1; }

  [[nodiscard]] Dims x_extents() const { return extents(images, &ConvAxis::size, groups * channels); }
  [[nodiscard]] Dims w_extents() const { return extents(groups * filters, &ConvAxis::taps, channels); }
  [[nodiscard]] Dims y_extents() const { return extents(images, &ConvAxis::outputs, groups * filters); }
  // The inputs are x and w for fprop, y and w for dgrad, and y and x for wgrad.
  [[nodiscard]] Dims a_extents() const { return pass == ConvPass::fprop ? x_extents() : y_extents(); }
  [[nodiscard]] Dims b_extents() const { return pass == ConvPass::wgrad ? x_extents() : w_extents(); }
  [[nodiscard]] Dims d_extents() const {
    return pass == ConvPass::fprop ? y_extents() : pass == ConvPass::dgrad ? x_extents() : w_extents();
  }
  bool operator==(const ConvShape&) const = default;
};

}  // namespace estoc::detail
