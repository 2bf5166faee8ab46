// Arguments of the kernels around a layer of experts. A slot is one of the `top` choices of one token.
#pragma once

#include <estoc/kernel/utility/arguments.hpp>

namespace estoc::detail {

inline constexpr int max_sort_threads = 1024;

struct SortSpec {
  DType index;
  bool operator==(const SortSpec&) const = default;
};

// Gives each slot a position, so that those of each expert follow each other. Slots with no valid expert come last.
struct SortArguments {
  const void* experts;  // of each slot
  int count, expert_count;
  Divisor top;
  int* offsets;    // where each expert's positions end
  int* slots;      // at each position
  int* tokens;     // likewise, but -1 past the last offset
  int* positions;  // of each slot, or -1 if that is past the last offset
};

struct WeightedSumSpec {
  DType type, weight;
  int vector_length;
  bool operator==(const WeightedSumSpec&) const = default;
};

// Adds up the rows of each token's slots. All the arrays are dense.
struct WeightedSumArguments {
  RowGrid grid;
  const void* rows;
  int row_count, top;
  const int* positions;
  const void* weights;  // null for ones
  void* to;
};

}  // namespace estoc::detail
