// The checks of a call that apply on every device. Each check throws an error that names the argument and the remedy.
#pragma once

#include "api/call_shape.hpp"

namespace estoc::detail {

inline bool is_fp8_type(DType type) { return type == DType::e4m3 || type == DType::e5m2; }

void check_format(WeightFormat format);
void check_quantization(const Quantization& weight);
// The call's b, or for a quantized weight, an array of its shape whose matrices start where their bytes do.
Tensor weights_of(const GemmCall& call);
// The type that the inputs are multiplied in, but for `math`.
inline DType input_of(const GemmCall& call) { return multiplied_type(call.a.dtype, call.b.dtype, call.quantization); }

// Checks the views, options, shapes and types. The shapes of an epilogue's arrays are checked as they are lowered.
CallShape validated(const GemmCall& call, const CallKind& kind);
// Separate from `validated`, since that also serves arrays that have no memory.
void check_overlap(const GemmCall& call, const CallKind& kind);
// Only host offsets and indices are checked, since reading those on a GPU would wait for it.
void check_host_indices(const GemmCall& call, const Problem& problem);

}  // namespace estoc::detail
