// What makes a call a convolution, and the form of its new result.
#pragma once

#include <array>

#include <estoc/host/conv2d.hpp>

#include "view.hpp"

namespace estoc::python {

// The pass; the stride, the padding and the dilation, each as height and width; the groups; the layout.
using Geometry = std::array<i64, 9>;

void set_geometry(Conv2dCall& call, const Geometry& geometry);

void bind_convolution(nb::module_& module);

}  // namespace estoc::python
