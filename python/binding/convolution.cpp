#include "convolution.hpp"

#include <nanobind/stl/pair.h>

#include <cstdlib>

namespace estoc::python {
namespace {

using namespace nb::literals;
using Pair = std::pair<i64, i64>;  // height and width

enum NchwAxis { outer, channel, height, width };

// With one channel or one pixel, both formats are the same memory.
bool fits_both_formats(const Tensor& array) {
  return array.shape[channel] == 1 || (array.shape[height] == 1 && array.shape[width] == 1);
}

void construct(detail::Convolution* conv, ConvPass pass, Pair stride, Pair padding, Pair dilation, i64 groups,
               ConvLayout layout) {
  const auto axes = [](Pair pair) { return HeightWidth(pair.first, pair.second); };
  new (conv) detail::Convolution{
      .pass = pass,
      .geometry = {.stride = axes(stride), .padding = axes(padding), .dilation = axes(dilation), .groups = groups},
      .layout = layout};
}

}  // namespace

bool is_channels_last(const Tensor& array) {
  const auto stride = [&](NchwAxis axis) { return std::abs(array.strides[axis]); };
  if (stride(channel) == 0) return false;
  // PyTorch then records the format in the strides of the axes of extent 1.
  if (fits_both_formats(array))
    return stride(channel) * array.shape[channel] <= stride(width) && stride(channel) < stride(outer);
  const auto is_slower = [&](NchwAxis axis) { return array.shape[axis] == 1 || stride(axis) > stride(channel); };
  return is_slower(height) && is_slower(width);
}

Dims channels_last_strides(const Dims& nchw) {
  return detail::in_layout(dense_strides(detail::channels_last(nchw, ConvLayout::nchw)), ConvLayout::nchw);
}

bool result_is_channels_last(const detail::Convolution& conv, const Tensor& a, const Tensor& b) {
  if (conv.layout != ConvLayout::nchw) return false;
  const Tensor& followed = conv.pass == ConvPass::wgrad ? b : a;
  const Tensor& other = conv.pass == ConvPass::wgrad ? a : b;
  return is_channels_last(followed) || (fits_both_formats(followed) && is_channels_last(other));
}

void bind_convolution(nb::module_& module) {
  nb::class_<detail::Convolution>(module, "Convolution")
      .def("__init__", construct, nb::kw_only(), "kind"_a, "stride"_a, "padding"_a, "dilation"_a, "groups"_a,
           "layout"_a);
}

}  // namespace estoc::python
