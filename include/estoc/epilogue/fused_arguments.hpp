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

// How an array changes within one matrix of the result. With `in_pairs` it changes both ways, and two neighbours in a
// row are always one aligned load; with `in_vectors`, eight of 16 bits. With `held` a tile of those also fits the
// registers that the main loop can spare.
enum class Varies { never, by_row, by_column, both_ways, in_pairs, in_vectors, held };

// A kernel takes only as many as it reads. Where it computes the transposed product, the sources come transposed.
template <int source_count, int number_count> struct FusedArguments {
  StridedView sources[greater(source_count, 1)];
  Factor numbers[greater(number_count, 1)];
};

}  // namespace estoc::detail
