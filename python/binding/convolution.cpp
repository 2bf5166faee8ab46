#include "convolution.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <cstdlib>

namespace estoc::python {
namespace {

using namespace nb::literals;
using Numbers = std::vector<i64>;

constexpr int outer = 0, channel = 1, first_axis = 2;  // of a channels-first shape

// With one channel or one pixel, both formats are the same memory.
bool fits_both_formats(const Tensor& array) {
  return array.shape[channel] == 1 ||
         std::all_of(array.shape.begin() + first_axis, array.shape.end(), [](i64 extent) { return extent == 1; });
}

void construct(detail::Convolution* conv, ConvPass pass, const Numbers& stride, const Numbers& padding,
               const Numbers& dilation, i64 groups, ConvLayout layout, const std::optional<Numbers>& output_padding) {
  const std::size_t rank = stride.size();
  if (rank < 1 || rank > detail::ConvShape::max_axes || (padding.size() != rank && padding.size() != 2 * rank) ||
      dilation.size() != rank || (output_padding && output_padding->size() != rank))
    detail::raise<ArgumentError>("stride has ", rank, " numbers, padding ", padding.size(), " and dilation ",
                                 dilation.size(), ", but each needs one for each of one to three spatial axes");
  new (conv)
      detail::Convolution{.pass = pass,
                          .parameters = {per_axis(stride), per_axis(std::span(padding).first(rank)),
                                         per_axis(std::span(padding).last(rank)), per_axis(dilation), groups},
                          .layout = layout,
                          .rank = int(rank),
                          .output_padding = output_padding ? std::optional(per_axis(*output_padding)) : std::nullopt,
                          .may_crop = true};
}

}  // namespace

bool is_channels_last(const Tensor& array) {
  const auto stride = [&](int dimension) { return std::abs(array.strides[dimension]); };
  const int width = array.shape.size() - 1;
  if (stride(channel) == 0) return false;
  // PyTorch then records the format in the strides of the axes of extent 1.
  if (fits_both_formats(array))
    return stride(channel) * array.shape[channel] <= stride(width) && stride(channel) < stride(outer);
  for (int axis = first_axis; axis <= width; ++axis)
    if (array.shape[axis] != 1 && stride(axis) <= stride(channel)) return false;
  return true;
}

Dims channels_last_strides(const Dims& nchw) {
  return detail::in_layout(dense_strides(detail::channels_last(nchw, ConvLayout::nchw)), ConvLayout::nchw,
                           nchw.size() - first_axis);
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
           "layout"_a, "output_padding"_a.none());
}

}  // namespace estoc::python
