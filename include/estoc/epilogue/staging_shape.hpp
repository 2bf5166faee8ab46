// The shared-memory buffer of GenericWriter. Plain C++, for the host too.
#pragma once

#include <estoc/core/number.hpp>
#include <estoc/spec/kernel_spec.hpp>

namespace estoc::detail {

// A warp's accumulators pass through shared memory a few rows at a time, or a few columns if the result is
// column-major. As in CUTLASS, that dimension is the strided one, and the other the contiguous one.
struct StagingShape {
  DType accumulator, output;
  Layout layout;
  bool aligned;       // the result's contiguous dimension starts and ends on multiples of 16 bytes
  int rows, columns;  // that a warp holds
  bool gated;         // a result takes an accumulator from each half of a row; row-major only
  bool interleaved;   // or two neighbours; row-major only
  int partners;       // warps that split K, and so hold partial sums of the same elements,
  int partner_step;   // and how many warps apart they are
  RowScatter scatter;
  bool stores_d;
  bool symmetric;  // a tile may also be stored transposed

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int strided_extent() const {
    return layout == Layout::row_major ? rows : columns;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int strided_per_pass() const {
    return power_of_two_in(strided_extent(), 16);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int contiguous_extent() const { return rows * columns / strided_extent(); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int contiguous_results() const {
    return contiguous_extent() / (gated || interleaved ? 2 : 1);
  }

  // The padding puts consecutive rows on different banks.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int pitch() const { return round_up(contiguous_extent(), 4) + 8; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int bytes() const {
    return greater(strided_per_pass() * pitch(), symmetric ? mirror().strided_per_pass() * mirror().pitch() : 0) *
           size_of(accumulator);
  }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr StagingShape mirror() const {
    StagingShape other = *this;
    other.layout = transposed(layout);
    return other;
  }
};

}  // namespace estoc::detail
