#pragma once

#include <estoc/core/number.hpp>
#include <estoc/core/view.hpp>

namespace estoc::detail {

// A warp's sums pass through shared memory a few lines at a time. Lines run the way the result is stored.
struct StagingShape {
  DType sum, output;
  Layout layout;
  bool aligned;       // the result's lines are whole, aligned pieces of 16 bytes
  int rows, columns;  // that a warp holds
  bool gated;         // the second half of each row holds the second sums; row-major only
  int partners;       // warps that hold parts of the same sums,
  int partner_step;   // and how many warps apart they are
  bool scattered;     // see Destination

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int all_lines() const {
    return layout == Layout::row_major ? rows : columns;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int lines() const { return power_of_two_in(all_lines(), 16); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int line_length() const { return rows * columns / all_lines(); }
  // The padding puts neighbouring lines on other banks.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int pitch() const { return round_up(line_length(), 4) + 8; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int bytes() const { return lines() * pitch() * size_of(sum); }
};

}  // namespace estoc::detail
