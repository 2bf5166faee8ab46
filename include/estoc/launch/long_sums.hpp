// Host only: a long K must be split for the sum to be right, whatever that does to its speed. Tensor cores truncate as
// they add, f32 stops counting at 2^24, and s32 wraps.
#pragma once

#include <algorithm>

#include <estoc/spec/gemm_traits.hpp>

namespace estoc::detail {

// No sum up to the first length needs slices, and no slice of floats passes the second. The relative error of a sum of
// like signs is about 6e-9 for each element of a slice.
inline constexpr i64 longest_whole_k = 1 << 15, longest_float_slice = 1 << 17;

// How many products of the largest magnitude fit s32.
constexpr i64 max_integer_terms(const GemmTraits& traits) {
  const auto largest = [](DType type) { return type == DType::u8 ? 255 : 128; };
  return 0x7fffffff / (largest(traits.a.type) * largest(traits.b.type));
}

constexpr bool reduces_in_kernel(const Config& config) {
  return config.reduction != Reduction::automatic && config.reduction != Reduction::parallel;
}

// FP8 is promoted after every stage, unless the caller chose speed.
constexpr bool splits_long_floats(const GemmTraits& traits, const Config& given) {
  return traits.input() != DType::f64 && traits.input_bytes() > 1 && given.split_k == 0 && !reduces_in_kernel(given);
}

// Adding up the slices takes time, but a small result gains from them anyway.
constexpr i64 longest_slice_for(double results) {
  return i64(std::clamp<double>(results / 2, longest_whole_k, longest_float_slice));
}

// A slice is a whole number of stages.
constexpr i64 slices_no_longer_than(i64 longest, i64 k, i64 tile_k) {
  return ceil_div(ceil_div(k, tile_k), longest / tile_k);
}

}  // namespace estoc::detail
