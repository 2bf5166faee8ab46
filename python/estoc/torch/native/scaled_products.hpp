// _scaled_mm in both of its versions, for FP8 with scales of tensors, rows or blocks of 128.
#pragma once

#include <ATen/BlasBackend.h>

#include "products.hpp"

namespace estoc::aten {

using at::blas::ScalingType;

namespace reasons {
inline constexpr Reason scales = "a form of scales that estoc does not take";
}

struct Scale {
  Tensor values;
  std::optional<ScalingType> recipe;  // the first version of an operator leaves it to the shape

  [[nodiscard]] bool may_be(ScalingType kind) const { return recipe.value_or(kind) == kind; }
};

// One f32 array that is not swizzled, or none.
inline std::optional<Scale> scale_of(const Arguments& arguments, Role values, Role recipe, Role swizzle) {
  Scale scale;
  if (arguments.has(recipe)) {
    const std::vector<Tensor> levels = arguments[values].toTensorVector();
    const at::DimVector recipes = arguments[recipe].toDimVector(), swizzles = arguments[swizzle].toDimVector();
    if (levels.size() != 1 || recipes.size() != 1 || (!swizzles.empty() && swizzles != at::DimVector{0})) return {};
    scale = {levels[0], ScalingType(recipes[0])};
  } else {
    scale.values = arguments.tensor(values);
  }
  return scale.values.scalar_type() == at::kFloat ? std::optional(scale) : std::nullopt;
}

struct Scales {
  std::optional<Scale> a, b;

  explicit Scales(const Arguments& arguments)
      : a(scale_of(arguments, Role::scale_a, Role::recipe_a, Role::swizzle_a)),
        b(scale_of(arguments, Role::scale_b, Role::recipe_b, Role::swizzle_b)) {}

  [[nodiscard]] bool may_be(ScalingType of_a, ScalingType of_b) const {
    return a && b && a->may_be(of_a) && b->may_be(of_b);
  }
};

inline bool is_dense(const Tensor& tensor, at::IntArrayRef shape) {
  return tensor.sizes() == shape && tensor.is_contiguous();
}

// For a column-major matrix whose columns are `pitch` apart.
inline bool has_columns(const Tensor& tensor, std::int64_t rows, std::int64_t columns, std::int64_t pitch) {
  return tensor.sizes() == at::IntArrayRef{rows, columns} && (rows == 1 || tensor.stride(0) == 1) &&
         (columns == 1 || tensor.stride(1) == pitch);
}

// b's block scales as (K / 128, N / 128) or (K / 128, N), from the layouts that cuBLAS demands.
inline Tensor block_scales_of_b(const Scales& scales, std::int64_t blocks, std::int64_t n) {
  using enum ScalingType;
  const Tensor& given = scales.b->values;
  const bool is_second_version = scales.b->recipe.has_value();
  const std::int64_t padded = (blocks + 3) / 4 * 4;
  if (scales.may_be(BlockWise1x128, BlockWise128x128) && n % 128 == 0 && (is_second_version || padded == blocks) &&
      has_columns(given, padded, n / 128, padded))
    return given.narrow(0, 0, blocks);
  if (!scales.may_be(BlockWise1x128, BlockWise1x128)) return {};
  if (is_second_version) return has_columns(given, n, blocks, n) ? given.t() : Tensor();
  return is_dense(given, {blocks, n}) ? given : Tensor();
}

inline Reason set_scales(bridge::Call& call, const Attempt& attempt, at::ScalarType result_type) {
  using enum ScalingType;
  const Scales scales(attempt.arguments);
  if (!scales.a || !scales.b) return reasons::scales;
  const std::int64_t m = call.a.shape[0], k = call.a.shape[1], n = call.b.shape[1];
  Tensor of_a = scales.a->values, of_b = scales.b->values;
  if (scales.may_be(TensorWise, TensorWise) && of_a.numel() == 1 && of_b.numel() == 1) {
    if (of_a.dim() > 2 || of_b.dim() > 2) return reasons::scales;
  } else if (!attempt.device.is_cuda()) {
    return reasons::scales;
  } else if (scales.may_be(RowWise, RowWise) && is_dense(of_a, {m, 1}) && is_dense(of_b, {1, n})) {
    if (!is_half(result_type) || call.b.type != bridge::Type::e4m3) return reasons::types;
  } else {
    if (call.a.type != bridge::Type::e4m3 || call.b.type != bridge::Type::e4m3) return reasons::types;
    of_b = block_scales_of_b(scales, k / 128, n);
    const bool is_taken = k % 128 == 0 && m % 4 == 0 && has_columns(of_a, m, k / 128, m) && of_b.defined();
    if (!is_taken || call.math == bridge::Math::fp8_fast || attempt.arguments.has(Role::bias)) return reasons::scales;
  }
  call.scale_a = input_array(of_a);
  call.scale_b = input_array(of_b);
  return nullptr;
}

// Both K-major, as PyTorch demands of FP8.
inline bool are_k_major(const Tensor& a, const Tensor& b) { return a.stride(-1) == 1 && b.stride(-2) == 1; }

inline Reason scaled_product(Attempt& attempt) {
  const Arguments& arguments = attempt.arguments;
  const Tensor &a = arguments.tensor(Role::a), &b = arguments.tensor(Role::b);
  const at::ScalarType type = arguments.has(Role::out_dtype) ? arguments[Role::out_dtype].toScalarType()
                              : arguments.has(Role::out)     ? arguments.tensor(Role::out).scalar_type()
                                                             : a.scalar_type();
  if (!is_fp8(a.scalar_type()) || !is_fp8(b.scalar_type())) return reasons::types;
  if (a.scalar_type() == at::kFloat8_e5m2 && b.scalar_type() == at::kFloat8_e5m2) return reasons::types;
  if (!is_half(type) && type != at::kFloat) return "a scaled product with a result in FP8";
  const at::DimVector shape = product_shape(a, 2, b, 2);
  if (shape.empty() || a.numel() == 0 || b.numel() == 0 || b.size(0) % 16 != 0 || b.size(1) % 16 != 0 ||
      (attempt.device.is_cuda() && !are_k_major(a, b)))
    return reasons::shapes;

  bridge::Call call{.a = input_array(a), .b = input_array(b)};
  if (arguments.flag(Role::use_fast_accum)) call.math = bridge::Math::fp8_fast;
  if (arguments.has(Role::bias)) {
    const Tensor& bias = arguments.tensor(Role::bias);
    if (!is_half(type) || bias.scalar_type() != type) return reasons::types;
    if (!is_dense(bias, {shape[1]})) return reasons::shapes;
    call.bias = input_array(bias);
  }
  if (const Reason reason = set_scales(call, attempt, type)) return reason;
  if (const Reason reason = attempt.add_result(shape, type)) return reason;
  call.d = output_array(attempt.results[0]);
  return attempt.run(call);
}

}  // namespace estoc::aten
