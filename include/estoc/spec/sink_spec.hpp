// A sink is where one result of an epilogue goes, other than the plain store to d.
#pragma once

#include <estoc/core/indices.hpp>
#include <estoc/core/number.hpp>
#include <estoc/core/view.hpp>

namespace estoc::detail {

enum class SinkKind {
  store,
  store_pairs,  // two results side by side, as one element of twice the size
  quantize,     // a store of 8-bit values, with a scale for each `scale_block` columns of a row
  sum,
  max,
  min,
  logsumexp,
};

ESTOC_HOST_DEVICE constexpr bool is_reduction(SinkKind kind) { return kind >= SinkKind::sum; }

// A type that only holds the bits of two elements.
ESTOC_HOST_DEVICE constexpr DType pair_of(DType type) { return size_of(type) == 1 ? DType::f16 : DType::s32; }

// One sink as a kernel is compiled for it, in that kernel's orientation. A reduction leaves partial results.
struct SinkSpec {
  SinkKind kind;
  int result;  // the first of the epilogue's results that it takes
  DType type;
  Layout layout = Layout::row_major;
  bool aligned = false;         // as in OutputSpec
  Axis scattered = Axis::none;  // whose indices place a store
  Axis reduced = Axis::none;    // the rows or the columns

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr DType element() const {
    return kind == SinkKind::store_pairs ? pair_of(type) : type;
  }
  bool operator==(const SinkSpec&) const = default;
};

// The rows, or the columns, that one partial result covers.
struct PartialExtents {
  int rows, columns;
};

// What a kernel's layout must know of all the sinks.
struct SinkTraits {
  bool exist = false;
  bool replace_d = false;         // d only has the result's extents, and is not stored
  int narrowest = 0, widest = 0;  // bytes of a stored element; 0 if there are only reductions
  bool quantize = false;

  bool operator==(const SinkTraits&) const = default;
};

}  // namespace estoc::detail
