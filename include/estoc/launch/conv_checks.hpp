// Host only: the shapes of a convolution's arrays, checked in the caller's layout and permuted to channels last.
#pragma once

#include <estoc/launch/gemm_checks.hpp>

namespace estoc::detail {

struct Convolution {
  ConvPass pass;
  ConvGeometry geometry;
  ConvLayout layout;  // of all the call's arrays, which stay as the caller has them
};

// Kernels add two coordinates in an int.
inline constexpr i64 conv_extent_limit = 1 << 30;

inline void check_pair(const char* name, HeightWidth pair, i64 least) {
  if (std::min(pair.height, pair.width) < least || std::max(pair.height, pair.width) >= conv_extent_limit)
    raise<ArgumentError>(name, " is ", Dims{pair.height, pair.width}, ", but each must be at least ", least,
                         " and below 2^30");
}

inline void check_parameters(const Convolution& conv) {
  if (*name_of(conv.pass) == 0)
    raise<ArgumentError>("pass is ", int(conv.pass), ", but must be one of estoc::ConvPass");
  if (conv.layout != ConvLayout::nchw && conv.layout != ConvLayout::nhwc)
    raise<ArgumentError>("layout is ", int(conv.layout), ", but must be ConvLayout::nchw or ConvLayout::nhwc");
  check_pair("stride", conv.geometry.stride, 1);
  check_pair("padding", conv.geometry.padding, 0);
  check_pair("dilation", conv.geometry.dilation, 1);
  if (const i64 groups = conv.geometry.groups; groups < 1 || groups >= conv_extent_limit)
    raise<ArgumentError>("groups is ", groups, ", but must be at least 1 and below 2^30");
}

inline Dims channels_last(const Dims& dims, ConvLayout layout) {
  return layout == ConvLayout::nhwc ? dims : Dims{dims[0], dims[2], dims[3], dims[1]};
}

// An array as messages show it.
struct NamedShape {
  const char* name;
  const Dims& shape;

  friend std::ostream& operator<<(std::ostream& out, const NamedShape& array) {
    return out << array.name << ' ' << array.shape;
  }
};

inline void check_size(const NamedShape& array) {
  double elements = 1;
  for (const i64 extent : array.shape) {
    if (extent < 0 || extent >= conv_extent_limit)
      raise<ArgumentError>(array, " has an extent of ", extent, ", but each must be at least 0 and below 2^30");
    elements *= double(std::max(extent, 1LL));
  }
  if (elements > 0x1p56) raise<ArgumentError>(array, " is too large; the limit is 2^56 elements");
}

inline Dims checked_extents(const NamedShape& array, ConvLayout layout, bool is_filter) {
  if (array.shape.size() != 4) {
    const char* images = layout == ConvLayout::nchw ? "(N, C, H, W)" : "(N, H, W, C)";
    const char* filters = layout == ConvLayout::nchw ? "(K, C / groups, R, S)" : "(K, R, S, C / groups)";
    raise<ArgumentError>(
        array, " must have 4 dimensions, ", is_filter ? filters : images, ", but has ", array.shape.size(),
        !is_filter && array.shape.size() == 3 ? "; give a single image a first dimension of 1" : "; reshape it");
  }
  check_size(array);
  return channels_last(array.shape, layout);
}

inline void check_axis(const char* side, const ConvAxis& axis, const NamedShape& x, const NamedShape& w) {
  if (axis.size == 0 || axis.taps == 0)
    raise<ArgumentError>(axis.size == 0 ? x : w, " has a ", side,
                         " of 0, but only the numbers of images, channels and filters may be 0; check the layout");
  const i64 padded = axis.padded_size();
  if (padded >= conv_extent_limit)
    raise<ArgumentError>(x, " with padding ", axis.padding, " has a ", side, " of ", padded,
                         ", but that must be below 2^30; pad less");
  if (axis.span() > padded)
    raise<ArgumentError>(w, " with dilation ", axis.dilation, " spans a ", side, " of ", axis.span(), ", but ", x,
                         " with padding ", axis.padding, " has only ", padded,
                         "; the filter must fit in the padded image, so pad more or dilate less");
}

// The caller's order of four extents that are channels last.
inline Dims in_layout(const Dims& extents, ConvLayout layout) {
  return layout == ConvLayout::nhwc ? extents : Dims{extents[0], extents[3], extents[1], extents[2]};
}

// From a and b and, for the gradients, from d.
inline ConvShape conv_shape_of(const Convolution& conv, const NamedShape& a, const NamedShape& b, const NamedShape& d) {
  check_parameters(conv);
  const auto& [pass, geometry, layout] = conv;
  const NamedShape& x = pass == ConvPass::fprop ? a : pass == ConvPass::dgrad ? d : b;
  const NamedShape& w = pass == ConvPass::wgrad ? d : b;
  const Dims image = checked_extents(x, layout, false), filter = checked_extents(w, layout, true);

  const i64 groups = geometry.groups;
  if (image[3] % groups != 0)
    raise<ArgumentError>(x, " has ", image[3], " channels, but groups is ", groups, " and must divide them");
  if (filter[0] % groups != 0)
    raise<ArgumentError>(w, " has ", filter[0], " filters, but groups is ", groups, " and must divide them");
  if (image[3] != groups * filter[3])
    raise<ArgumentError>(x, " has ", image[3], " channels",
                         groups == 1 ? "" : text(", which is ", image[3] / groups, " for each of ", groups, " groups,"),
                         " but ", w, " has ", filter[3], "; they must be equal, so check groups and the layout, here ",
                         layout == ConvLayout::nchw ? "nchw" : "nhwc");

  const ConvShape shape{.pass = pass,
                        .images = image[0],
                        .groups = groups,
                        .channels = filter[3],
                        .filters = filter[0] / groups,
                        .rank = 2,
                        .axis = {{{image[1], filter[1], geometry.padding.height, geometry.stride.height,
                                   geometry.dilation.height, geometry.padding.height},
                                  {image[2], filter[2], geometry.padding.width, geometry.stride.width,
                                   geometry.dilation.width, geometry.padding.width}}}};
  check_axis("height", shape.h(), x, w);
  check_axis("width", shape.w(), x, w);

  const Dims y = in_layout(shape.y_extents(), layout);
  check_size({"the output", y});
  if (pass != ConvPass::fprop && a.shape != y)
    raise<ArgumentError>(a.name, " has shape ", a.shape, ", but must have that of the output of ", x, " and ", w,
                         ", which is ", y, "; give the stride, padding and dilation of the forward pass");
  return shape;
}

// As a Problem holds it. An array with fewer than four dimensions lacks the first ones of its layout.
inline MatrixBatch as_channels_last(const Tensor& array, ConvLayout layout) {
  const auto permuted = [&](const Dims& dims, i64 missing) {
    Dims all;
    for (int back = 3; back >= 0; --back) all.push_back(from_end(dims, back, missing));
    return channels_last(all, layout);
  };
  return as_matrices({array.data, array.dtype, permuted(array.shape, 1), permuted(array.strides, 0)}, true, true, 2);
}

}  // namespace estoc::detail
