// What the library passes to its own epilogues. Plain C++, for the host too.
#pragma once

#include <estoc/core/number.hpp>
#include <estoc/core/view.hpp>

namespace estoc::detail {

// A number in the type that the epilogue computes in.
union Factor {
  float f32;
  double f64;
  i64 s64;

  template <class Scalar> [[nodiscard]] ESTOC_HOST_DEVICE Scalar as() const {
    if constexpr (is_same<Scalar, float>)
      return f32;
    else if constexpr (is_same<Scalar, double>)
      return f64;
    else
      return s64;
  }
};

// How a source varies within one matrix of the result, which decides how it is loaded.
enum class Varies {
  never,
  by_row,
  by_column,
  both_ways,       // a full matrix with any strides
  in_pairs,        // a full matrix, in which two consecutive elements of a row are one aligned load
  in_vectors,      // a full matrix of 16-bit elements, in which eight are
  in_registers,    // the same, and a tile of it fits the registers that the main loop can spare
  added_by_store,  // the result itself, which is not read
};

// The source of row() or column() is an s32 array that is never read: each element's value is its offset from this
// address. So it can be split, transposed and reshaped like any other.
inline constexpr u64 index_origin = 256;
ESTOC_HOST_DEVICE int index_at(const int* element) {
  return int((reinterpret_cast<u64>(element) - index_origin) / sizeof(int));
}

// A kernel takes only as many sources and numbers as it reads. Where it computes the transposed product, the sources
// come transposed.
template <int source_count, int number_count> struct FusedArguments {
  StridedView sources[greater(source_count, 1)];
  Factor numbers[greater(number_count, 1)];
};

}  // namespace estoc::detail
