// The shapes of a convolution's arrays: checked in the caller's layout, and turned channels last.
#pragma once

#include <estoc/op/matrix_batch.hpp>

#include "host/call_kind.hpp"

namespace estoc::detail {

// From a and b and, for the gradients, from the shape of d.
ConvShape conv_shape_of(const GemmCall& call, const CallKind& kind);

// The caller's order of four extents that are channels last.
Dims in_layout(const Dims& extents, ConvLayout layout);

// As a GemmProblem holds it. An array with fewer than four dimensions lacks the first ones of its layout.
MatrixBatch as_channels_last(const Tensor& array, ConvLayout layout);

}  // namespace estoc::detail
