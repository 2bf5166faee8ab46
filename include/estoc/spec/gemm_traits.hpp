// Host only: all that a kernel is compiled for that comes from the problem and not from the config. It holds no sizes,
// so the templates know it at compile time.
#pragma once

#include <estoc/spec/kernel_spec.hpp>

namespace estoc::detail {

struct InputTraits {
  DType type;
  arch::Major major;
  BlockScaling scales{};
  Packing packing{};
  Axis gathered = Axis::none;  // of A, by the main kernel's own loads
  bool is_complex = false;     // for B in a TiledGemm, only if the main kernel itself expands it
  bool operator==(const InputTraits&) const = default;
};

// A convolution has the traits of its implicit GEMM.
struct GemmTraits {
  arch::Target target;
  InputTraits a, b;  // of one element size, or a mixed pair
  OutputSpec d;
  Math math;
  Ragged ragged = Ragged::none;
  bool listed = false;  // it is one of a list of problems that share a launch
  ConvSpec conv{};
  bool epilogue_in_reduce = false;  // the main kernel cannot apply it, so splitk_reduce does even without a split
  bool reuses_kernels = false;      // compiling takes the caller's time, so one kernel should serve several configs
  bool repacks_smaller_b = false;   // if only one of two MN-major tf32 operands can be read in place, it should be A
  bool symmetric = false;           // B is A's transpose. In a TiledGemm, only where the kernel makes use of that

  [[nodiscard]] constexpr bool is_mixed() const { return is_mixed_pair(a.type, b.type); }
  [[nodiscard]] constexpr bool is_sparse() const { return b.packing.is_sparse(); }
  [[nodiscard]] constexpr DType input() const { return wider_of(a.type, b.type); }
  [[nodiscard]] constexpr int input_bytes() const { return size_of(input()); }
  [[nodiscard]] constexpr int inputs_in(int bytes) const { return bytes / input_bytes(); }
  [[nodiscard]] constexpr DType accumulator() const { return sum_type(input()); }
  [[nodiscard]] constexpr DType multiplied(DType type) const {
    if (is_mixed()) return input();
    return type == DType::f32 && math != Math::exact ? DType::tf32 : type;
  }
  [[nodiscard]] constexpr MmaTypes mma_types() const { return {multiplied(a.type), multiplied(b.type), accumulator()}; }
  [[nodiscard]] constexpr bool has_scales() const { return a.scales.exists() || b.scales.exists(); }
  [[nodiscard]] constexpr bool is_grouped_or_listed() const { return ragged != Ragged::none || listed; }
  // A batch of matrix products and nothing more, whatever its epilogue.
  [[nodiscard]] constexpr bool is_plain() const {
    return !d.takes_two_columns() && !is_grouped_or_listed() && !has_scales() && !conv.exists;
  }
  bool operator==(const GemmTraits&) const = default;
};

// Whether the main kernel writes accumulators to the workspace, for splitk_reduce to add up and apply the epilogue.
constexpr bool writes_partial_sums(const GemmTraits& traits, const Config& config) {
  return traits.epilogue_in_reduce || (config.split_k > 1 && config.reduction == Reduction::parallel);
}

// These two look at A as M x K and at B as N x K, as the kernels do.
constexpr arch::Major major_of(Layout layout) { return layout == Layout::row_major ? arch::Major::k : arch::Major::mn; }
constexpr Layout layout_of(arch::Major major) {
  return major == arch::Major::k ? Layout::row_major : Layout::column_major;
}

}  // namespace estoc::detail
