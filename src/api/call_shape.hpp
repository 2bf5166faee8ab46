// The shape of a call's result, from those of its arguments.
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

// The call's a, with the extents that any indices give it.
Tensor gathered_a(const GemmCall& call);

// From a, b, c, the offsets and the activation, whose shapes it checks. A gradient's shape is that of d.
CallShape shape_of(const GemmCall& call, const CallKind& kind);

// Whether `shape` broadcasts to `target`, leaving out the last `skipped` dimensions of `shape`.
bool broadcasts_to(const Dims& shape, const Dims& target, int skipped = 0);
void check_broadcasts(std::string_view name, const Dims& shape, const Dims& result);

}  // namespace estoc::detail
