// Host only: how a caller describes a convolution, apart from its arrays.
#pragma once

#include <array>

#include <estoc/core/number.hpp>

namespace estoc {

// The order of the arrays' dimensions, whatever their strides: channels first or last, with any number of spatial axes.
// Filters are (K, C, R, S) or (K, R, S, C).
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

// One number for each spatial axis, the outermost first, or one for all of them.
class PerAxis {
 public:
  constexpr PerAxis() = default;
  constexpr PerAxis(i64 all) : values_{all, all, all}, size_(1) {}  // NOLINT(google-explicit-constructor)
  constexpr PerAxis(i64 height, i64 width) : values_{height, width}, size_(2) {}
  constexpr PerAxis(i64 depth, i64 height, i64 width) : values_{depth, height, width}, size_(3) {}

  // How many numbers were given.
  [[nodiscard]] constexpr int size() const { return size_; }
  constexpr i64 operator[](int axis) const { return values_[axis]; }
  bool operator==(const PerAxis&) const = default;

 private:
  std::array<i64, 3> values_{};
  int size_ = 0;
};

// ConvGeometry for one to three axes.
struct ConvParameters {
  PerAxis stride = 1, padding = 0;
  PerAxis padding_after{};  // if it is left out, `padding` is added on both sides
  PerAxis dilation = 1;
  i64 groups = 1;
};

}  // namespace estoc
