#pragma once

#include <estoc/host/gemm.hpp>

namespace estoc::detail {

struct CallShape {
  Dims result;
  Dims batch;  // of a grouped product, the groups
  Ragged ragged = Ragged::none;
};

// From a, b, c, the offsets and the activation, whose shapes it checks.
CallShape shape_of(const GemmCall& call);

// Whether `shape` broadcasts to `target`, leaving out the last `skipped` dimensions of `shape`.
bool broadcasts_to(const Dims& shape, const Dims& target, int skipped = 0);

}  // namespace estoc::detail
