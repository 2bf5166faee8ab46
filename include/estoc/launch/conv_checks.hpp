// Host only: a convolution's parameters and the shapes of its arrays, checked and turned into a ConvShape.
#pragma once

#include <estoc/launch/conv_layout.hpp>
#include <estoc/launch/gemm_checks.hpp>

namespace estoc::detail {

struct Convolution {
  ConvPass pass;
  ConvParameters parameters;
  ConvLayout layout;  // of all the call's arrays, which stay as the caller has them
  int rank = 0;       // the spatial axes that the arrays must have; with 0, w decides
  // Makes a dgrad a transposed convolution, whose result's shape follows from its inputs.
  std::optional<PerAxis> output_padding{};
  bool may_crop = false;  // `padding_after` may be negative, as in the gradients of a transposed convolution
};

inline ConvParameters parameters_of(const ConvGeometry& geometry) {
  const auto both = [](HeightWidth pair) { return PerAxis(pair.height, pair.width); };
  return {both(geometry.stride), both(geometry.padding), {}, both(geometry.dilation), geometry.groups};
}

inline Convolution of_two_axes(ConvPass pass, const ConvGeometry& geometry, ConvLayout layout) {
  return {pass, parameters_of(geometry), layout, 2};
}

// Kernels add two coordinates in an int.
inline constexpr i64 conv_extent_limit = 1 << 30;

// An array as messages show it.
struct NamedShape {
  const char* name;
  const Dims& shape;

  friend std::ostream& operator<<(std::ostream& out, const NamedShape& array) {
    return out << array.name << ' ' << array.shape;
  }
};

inline void check_per_axis(const char* name, const PerAxis& values, int rank, i64 least) {
  const auto first = [&](int count) {
    Dims dims;
    for (int axis = 0; axis < count; ++axis) dims.push_back(values[axis]);
    return dims;
  };
  if (values.size() != 1 && values.size() != rank)
    raise<ArgumentError>(name, " is ", first(values.size()), ", but the arrays have ", rank,
                         rank == 1 ? " spatial axis" : " spatial axes", "; give one number, or one for each axis");
  for (int axis = 0; axis < rank; ++axis)
    if (values[axis] < least || values[axis] >= conv_extent_limit)
      raise<ArgumentError>(name, " is ", first(rank), ", but each must be at least ", least, " and below 2^30");
}

inline void check_parameters(const Convolution& conv, int rank) {
  const auto& [stride, padding, padding_after, dilation, groups] = conv.parameters;
  if (*name_of(conv.pass) == 0)
    raise<ArgumentError>("pass is ", int(conv.pass), ", but must be one of estoc::ConvPass");
  if (conv.layout != ConvLayout::nchw && conv.layout != ConvLayout::nhwc)
    raise<ArgumentError>("layout is ", int(conv.layout), ", but must be ConvLayout::nchw or ConvLayout::nhwc");
  check_per_axis("stride", stride, rank, 1);
  check_per_axis("padding", padding, rank, 0);
  if (padding_after.size() != 0)
    check_per_axis("padding_after", padding_after, rank, conv.may_crop ? -conv_extent_limit : 0);
  check_per_axis("dilation", dilation, rank, 1);
  if (conv.output_padding) check_per_axis("output_padding", *conv.output_padding, rank, 0);
  if (groups < 1 || groups >= conv_extent_limit)
    raise<ArgumentError>("groups is ", groups, ", but must be at least 1 and below 2^30");
}

inline void check_size(const NamedShape& array) {
  double elements = 1;
  for (const i64 extent : array.shape) {
    if (extent < 0 || extent >= conv_extent_limit)
      raise<ArgumentError>(array, " has an extent of ", extent, ", but each must be at least 0 and below 2^30");
    elements *= double(std::max(extent, 1LL));
  }
  if (elements > 0x1p56) raise<ArgumentError>(array, " is too large; the limit is 2^56 elements");
}

inline int checked_rank(const Convolution& conv, const NamedShape& w) {
  const int rank = conv.rank != 0 ? conv.rank : w.shape.size() - 2;
  if (rank < 1 || rank > ConvShape::max_axes)
    raise<ArgumentError>(w, " must have 3, 4 or 5 dimensions, for one to three spatial axes, but has ", w.shape.size(),
                         "; reshape it");
  return rank;
}

// Such as "(N, C, H, W)".
inline std::string dimension_names(const Convolution& conv, int rank, bool is_filter) {
  const std::string_view axes = std::string_view(is_filter ? "T, R, S" : "D, H, W").substr(9 - 3 * std::size_t(rank));
  const char* first = !is_filter ? "(N, " : conv.output_padding ? "(C, " : "(K, ";
  const char* channels = !is_filter ? "C" : conv.output_padding ? "K / groups" : "C / groups";
  return conv.layout == ConvLayout::nchw ? text(first, channels, ", ", axes, ')')
                                         : text(first, axes, ", ", channels, ')');
}

// Channels last.
inline Dims checked_extents(const NamedShape& array, const Convolution& conv, int rank, bool is_filter) {
  if (const int given = array.shape.size(); given != rank + 2)
    raise<ArgumentError>(
        array, " must have ", rank + 2, " dimensions, ", dimension_names(conv, rank, is_filter), ", but has ", given,
        !is_filter && given == rank + 1 ? "; give a single image a first dimension of 1" : "; reshape it");
  check_size(array);
  return channels_last(array.shape, conv.layout);
}

inline void check_channels(const Convolution& conv, const NamedShape& x, i64 channels, const NamedShape& w,
                           const Dims& filter) {
  const i64 groups = conv.parameters.groups, of_group = from_end(filter, 0, 0);
  const char* layout = conv.layout == ConvLayout::nchw ? "nchw" : "nhwc";
  if (channels % groups != 0)
    raise<ArgumentError>(x, " has ", channels, " channels, but groups is ", groups, " and must divide them");
  if (conv.output_padding) {
    if (channels != filter[0])
      raise<ArgumentError>(x, " has ", channels, " channels but ", w, " has ", filter[0],
                           "; they must be equal, since a transposed convolution's w is ",
                           dimension_names(conv, w.shape.size() - 2, true), " in the layout ", layout);
    return;
  }
  if (filter[0] % groups != 0)
    raise<ArgumentError>(w, " has ", filter[0], " filters, but groups is ", groups, " and must divide them");
  if (channels != groups * of_group)
    raise<ArgumentError>(x, " has ", channels, " channels",
                         groups == 1 ? "" : text(", which is ", channels / groups, " for each of ", groups, " groups,"),
                         " but ", w, " has ", of_group, "; they must be equal, so check groups and the layout, here ",
                         layout);
}

// As a caller writes it.
inline std::string padding_of(const ConvAxis& axis) {
  return axis.padding == axis.padding_after ? text(axis.padding) : text(Dims{axis.padding, axis.padding_after});
}

inline void check_not_empty(const char* side, const ConvAxis& axis, const NamedShape& x, const NamedShape& w) {
  if (axis.size == 0 || axis.taps == 0)
    raise<ArgumentError>(axis.size == 0 ? x : w, " has a ", side,
                         " of 0, but only the numbers of images, channels and filters may be 0; check the layout");
}

inline void check_axis(const char* side, const ConvAxis& axis, const NamedShape& x, const NamedShape& w) {
  const i64 padded = axis.padded_size();
  if (padded >= conv_extent_limit)
    raise<ArgumentError>(x, " with padding ", padding_of(axis), " has a ", side, " of ", padded,
                         ", but that must be below 2^30; pad less");
  if (axis.span() > padded)
    raise<ArgumentError>(w, " with dilation ", axis.dilation, " spans a ", side, " of ", axis.span(), ", but ", x,
                         " with padding ", padding_of(axis), " has only ", padded,
                         "; the filter must fit in the padded image, so pad more or dilate less");
}

// The axis of the dgrad that computes a transposed convolution, from one that has the size of the latter's input.
inline ConvAxis transposed_axis(const char* side, ConvAxis axis, i64 output_padding, const NamedShape& x,
                                const NamedShape& w) {
  if (output_padding >= std::max(axis.stride, axis.dilation))
    raise<ArgumentError>("output_padding is ", output_padding, " along the ", side, ", but must be below the stride, ",
                         axis.stride, ", or the dilation, ", axis.dilation, "; lower it, or pad the result afterwards");
  const i64 unpadded = (axis.size - 1) * axis.stride + axis.span() + output_padding;
  if (unpadded >= conv_extent_limit)
    raise<ArgumentError>(x, " with stride ", axis.stride, " and ", w, " with dilation ", axis.dilation, " give a ",
                         side, " of ", unpadded, ", but that must be below 2^30; lower the stride or the dilation");
  axis.size = unpadded - axis.padding - axis.padding_after;
  if (axis.size < 1)
    raise<ArgumentError>(x, " and ", w, " give a ", side, " of ", unpadded, ", of which padding ", padding_of(axis),
                         " leaves nothing; a transposed convolution's padding is taken from its result, so pad less");
  axis.padding_after -= output_padding / axis.stride * axis.stride;  // less than a stride adds no window
  return axis;
}

// From a and b and, for the gradients, from d.
inline ConvShape conv_shape_of(const Convolution& conv, const NamedShape& a, const NamedShape& b, const NamedShape& d) {
  const ConvPass pass = conv.pass;
  const bool is_gradient = pass != ConvPass::fprop && !conv.output_padding;
  const NamedShape& x = !is_gradient ? a : pass == ConvPass::dgrad ? d : b;
  const NamedShape& w = pass == ConvPass::wgrad ? d : b;
  const int rank = checked_rank(conv, w);
  check_parameters(conv, rank);
  const Dims image = checked_extents(x, conv, rank, false), filter = checked_extents(w, conv, rank, true);
  check_channels(conv, x, from_end(image, 0, 0), w, filter);

  const auto& [stride, padding, padding_after, dilation, groups] = conv.parameters;
  ConvShape shape{.pass = pass,
                  .images = image[0],
                  .groups = groups,
                  .channels = from_end(filter, 0, 0),
                  .filters = filter[0] / groups,
                  .rank = std::max(rank, 2),
                  .axis = {ConvAxis::pointwise(1)}};
  for (int given = 0; given < rank; ++given) {
    constexpr const char* sides[] = {"depth", "height", "width"};
    const char* side = sides[ConvShape::max_axes - rank + given];
    const int index = shape.rank - rank + given;
    ConvAxis& axis = shape.axis[index];
    axis = {.size = image[index + 1],
            .taps = filter[index + 1],
            .padding = padding[given],
            .stride = stride[given],
            .dilation = dilation[given],
            .padding_after = (padding_after.size() != 0 ? padding_after : padding)[given]};
    check_not_empty(side, axis, x, w);
    if (conv.output_padding)
      axis = transposed_axis(side, axis, (*conv.output_padding)[given], x, w);
    else
      check_axis(side, axis, x, w);
  }

  const Dims y = in_layout(conv.output_padding ? shape.x_extents() : shape.y_extents(), conv.layout, rank);
  check_size({"the output", y});
  if (is_gradient && a.shape != y)
    raise<ArgumentError>(a.name, " has shape ", a.shape, ", but must have that of the output of ", x, " and ", w,
                         ", which is ", y, "; give the stride, padding and dilation of the forward pass");
  return shape;
}

}  // namespace estoc::detail
