// The checks of a call that apply on every device. Each check throws an error that names the argument and the remedy.
#pragma once

#include "api/call_kind.hpp"

namespace estoc::detail {

struct CallShape {
  Dims result;  // with half the product's columns if the epilogue splits them
  Dims batch;   // of a grouped product, the groups
  Ragged ragged = Ragged::none;
  std::optional<ConvShape> conv{};
  ConvLayout layout = ConvLayout::nhwc;  // of a convolution's `result` and arrays

  // The caller's spatial axes. `conv` has two where this is 1.
  [[nodiscard]] int conv_rank() const { return result.size() - 2; }
  // A convolution's columns are its channels.
  [[nodiscard]] int column_axis() const { return conv && layout == ConvLayout::nchw ? 1 : result.size() - 1; }
  // The shape of a value that is split, which a message calls `name`.
  [[nodiscard]] Dims with_two_columns(const GemmCall& call, std::string_view name) const;
};

inline bool is_fp8_type(DType type) { return type == DType::e4m3 || type == DType::e5m2; }

void check_format(WeightFormat format);
void check_quantization(const Quantization& weight);
// The call's b, or for a quantized weight, an array of its shape whose matrices start where their bytes do.
Tensor weights_of(const GemmCall& call);
// The type that the inputs are multiplied in, but for `math`.
inline DType input_of(const GemmCall& call) {
  return multiplied_type(call.a.dtype, call.b.dtype, call.quantization.has_value());
}

// Checks the views, options, shapes and types. The shapes of an epilogue's arrays are checked as they are lowered.
CallShape validated(const GemmCall& call, const CallKind& kind);
// Separate from `validated`, since that also serves arrays that have no memory.
void check_overlap(const GemmCall& call, const CallKind& kind);
// Only host offsets and indices are checked, since reading those on a GPU would wait for it.
void check_host_indices(const GemmCall& call, const Problem& problem);

// The call's a, with the extents that any indices give it.
Tensor gathered_a(const GemmCall& call);

// From a, b, c, the offsets and the activation, whose shapes it checks. A gradient's shape is that of d.
CallShape shape_of(const GemmCall& call, const CallKind& kind);

// Whether `shape` broadcasts to `target`, leaving out the last `skipped` dimensions of `shape`.
bool broadcasts_to(const Dims& shape, const Dims& target, int skipped = 0);
void check_broadcasts(std::string_view name, const Dims& shape, const Dims& result);

}  // namespace estoc::detail
