// A convolution's parameters, and the memory format of its new result.
#pragma once

#include <estoc/launch/conv_checks.hpp>

#include "view.hpp"

namespace estoc::python {

// For an NCHW shape.
bool is_channels_last(const Tensor& array);
Dims channels_last_strides(const Dims& nchw);

// Whether a new result has an NCHW shape and is stored channels-last. The shapes of a and b must have been checked.
bool result_is_channels_last(const detail::Convolution& conv, const Tensor& a, const Tensor& b);

void bind_convolution(nb::module_& module);

}  // namespace estoc::python
