#include "convolution.hpp"

#include <nanobind/stl/array.h>

#include <cstdlib>

#include "api/call.hpp"
#include "fusion.hpp"

namespace estoc::python {
namespace {

using namespace nb::literals;

enum NchwAxis { outer, channel, height, width };

// With one channel or one pixel, both formats are the same memory.
bool fits_both_formats(const Tensor& array) {
  return array.shape[channel] == 1 || (array.shape[height] == 1 && array.shape[width] == 1);
}

bool is_channels_last(const Tensor& array) {
  const auto step = [&](NchwAxis axis) { return std::abs(array.strides[axis]); };
  if (step(channel) == 0) return false;
  // PyTorch then keeps the format in the strides of the axes of extent 1.
  if (fits_both_formats(array))
    return step(channel) * array.shape[channel] <= step(width) && step(channel) < step(outer);
  const auto is_slower = [&](NchwAxis axis) { return array.shape[axis] == 1 || step(axis) > step(channel); };
  return is_slower(height) && is_slower(width);
}

bool result_is_channels_last(const Conv2dCall& call) {
  const Tensor& followed = call.pass == ConvPass::wgrad ? call.b : call.a;
  const Tensor& other = call.pass == ConvPass::wgrad ? call.a : call.b;
  return is_channels_last(followed) || (fits_both_formats(followed) && is_channels_last(other));
}

nb::tuple conv2d_result(const View& a, const View& b, const View* c, const Fusion* fusion, const Geometry& geometry,
                        nb::handle given_shape) {
  Conv2dCall call{.a = a.tensor, .b = b.tensor, .c = tensor_of(c)};
  set_geometry(call, geometry);
  if (fusion != nullptr) fusion->add_to(call);
  if (!given_shape.is_none()) call.d.shape = to_dims(given_shape, "the result");
  const char* shape_name = call.pass == ConvPass::dgrad ? "x_shape" : "w_shape";
  const Dims shape = detail::result_shape_of(detail::common_part(call), detail::kind_of(call, shape_name));
  return nb::make_tuple(to_tuple(shape), call.layout == ConvLayout::nchw && result_is_channels_last(call));
}

}  // namespace

void set_geometry(Conv2dCall& call, const Geometry& geometry) {
  call.pass = ConvPass(geometry[0]);
  call.stride = {geometry[1], geometry[2]};
  call.padding = {geometry[3], geometry[4]};
  call.dilation = {geometry[5], geometry[6]};
  call.groups = geometry[7];
  call.layout = ConvLayout(geometry[8]);
}

void bind_convolution(nb::module_& module) {
  module.def("conv2d_result", conv2d_result, "a"_a, "b"_a, "c"_a.none(), "fusion"_a.none(), "geometry"_a,
             "shape"_a.none());
}

}  // namespace estoc::python
