// Fast integer division by a run-time constant.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc::detail {

// One multiplication and a shift. Exact for dividends below 2^31.
struct Divisor {
  u32 value = 1, multiplier = 1U << 31, shift = 31;

  Divisor() = default;
  ESTOC_HOST_DEVICE constexpr explicit Divisor(u32 divisor) : value(divisor) {
    while ((1ULL << (shift - 31)) < divisor) ++shift;
    multiplier = u32(ceil_div<u64>(1ULL << shift, divisor));
  }

  struct Result {
    u32 quotient, remainder;
  };

  ESTOC_HOST_DEVICE constexpr Result divide(u32 dividend) const {
    const u32 quotient = u32(u64(dividend) * multiplier >> shift);
    return {quotient, dividend - quotient * value};
  }
  bool operator==(const Divisor&) const = default;
};

}  // namespace estoc::detail
