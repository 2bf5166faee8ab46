// Host only: the geometry of a convolution, which is the same for its three passes.
#pragma once

#include <estoc/core/config.hpp>
#include <estoc/core/tensor.hpp>

namespace estoc {

// The order of the arrays' dimensions, whatever their strides. Filters are (K, C, R, S) or (K, R, S, C).
enum class ConvLayout { nchw, nhwc };

// For a stride, a padding or a dilation. One number serves both axes.
struct HeightWidth {
  i64 height, width;

  constexpr HeightWidth(i64 both) : height(both), width(both) {}  // NOLINT(google-explicit-constructor)
  constexpr HeightWidth(i64 along_height, i64 along_width) : height(along_height), width(along_width) {}
  bool operator==(const HeightWidth&) const = default;
};

struct ConvGeometry {
  HeightWidth stride = 1, padding = 0, dilation = 1;  // the padding is added on both sides
  i64 groups = 1;
};

namespace detail {

// Output i reads x at i * stride - padding + tap * dilation, which counts as zero outside [0, size).
struct ConvAxis {
  i64 size, taps, padding, stride, dilation;

  [[nodiscard]] i64 span() const { return (taps - 1) * dilation + 1; }
  [[nodiscard]] i64 outputs() const { return (size + 2 * padding - span()) / stride + 1; }
  [[nodiscard]] bool is_pointwise() const { return taps == 1 && padding == 0 && stride == 1; }
  bool operator==(const ConvAxis&) const = default;
};

// x is (N, H, W, groups * channels), w is (groups * filters, R, S, channels) and y is (N, P, Q, groups * filters).
struct ConvShape {
  ConvPass pass;
  i64 images, groups;
  i64 channels, filters;  // of one group
  ConvAxis h, w;

  [[nodiscard]] i64 taps() const { return h.taps * w.taps; }
  [[nodiscard]] i64 output_pixels() const { return images * h.outputs() * w.outputs(); }
  [[nodiscard]] Dims x_extents() const { return {images, h.size, w.size, groups * channels}; }
  [[nodiscard]] Dims w_extents() const { return {groups * filters, h.taps, w.taps, channels}; }
  [[nodiscard]] Dims y_extents() const { return {images, h.outputs(), w.outputs(), groups * filters}; }
  // The inputs are x and w for fprop, y and w for dgrad, and y and x for wgrad.
  [[nodiscard]] Dims a_extents() const { return pass == ConvPass::fprop ? x_extents() : y_extents(); }
  [[nodiscard]] Dims b_extents() const { return pass == ConvPass::wgrad ? x_extents() : w_extents(); }
  [[nodiscard]] Dims d_extents() const {
    return pass == ConvPass::fprop ? y_extents() : pass == ConvPass::dgrad ? x_extents() : w_extents();
  }
  bool operator==(const ConvShape&) const = default;
};

}  // namespace detail
}  // namespace estoc
