#pragma once

#include "api/call_kind.hpp"

namespace estoc::detail {

struct CallShape {
  Dims result;
  Dims batch;  // of a grouped product, the groups
  Ragged ragged = Ragged::none;
  std::optional<ConvShape> conv{};
  ConvLayout layout = ConvLayout::nhwc;  // of a convolution's `result` and arrays
};

// From a, b, c, the offsets and the activation, whose shapes it checks. A gradient's shape is that of d.
CallShape shape_of(const GemmCall& call, const CallKind& kind);

// Whether `shape` broadcasts to `target`, leaving out the last `skipped` dimensions of `shape`.
bool broadcasts_to(const Dims& shape, const Dims& target, int skipped = 0);
void check_broadcasts(std::string_view name, const Dims& shape, const Dims& result);

}  // namespace estoc::detail
