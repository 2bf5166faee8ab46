// A convolution's parameters, and the memory format of its new result.
#pragma once

#include <estoc/launch/conv_checks.hpp>

#include "view.hpp"

namespace estoc::python {

// From one to three numbers.
template <class Numbers> PerAxis per_axis(const Numbers& values) {
  if (values.size() == 1) return values[0];
  return values.size() == 2 ? PerAxis(values[0], values[1]) : PerAxis(values[0], values[1], values[2]);
}

// For a channels-first shape with one to three spatial axes.
bool is_channels_last(const Tensor& array);
Dims channels_last_strides(const Dims& nchw);

// Whether a new result has a channels-first shape and is stored channels-last. The shapes of a and b must have been
// checked.
bool result_is_channels_last(const detail::Convolution& conv, const Tensor& a, const Tensor& b);

void bind_convolution(nb::module_& module);

}  // namespace estoc::python
