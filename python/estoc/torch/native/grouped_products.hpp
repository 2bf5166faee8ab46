// _grouped_mm and _scaled_grouped_mm. An operand of three dimensions has a matrix for each group, and the offsets split
// the rows, K or the columns, whichever the operands of two dimensions leave.
#pragma once

#include "scaled_products.hpp"

namespace estoc::aten {

// PyTorch demands of each operand that its rows, or its columns, are contiguous and start at multiples of 16 bytes.
inline bool has_aligned_pitch(const Tensor& matrices) {
  const auto fits = [&](int along, int across) {
    const std::int64_t pitch = matrices.stride(across);
    return matrices.stride(along) == 1 && pitch >= std::max<std::int64_t>(matrices.size(along), 1) &&
           pitch * matrices.itemsize() % 16 == 0;
  };
  const bool starts_aligned = reinterpret_cast<std::uintptr_t>(matrices.const_data_ptr()) % 16 == 0;
  return (matrices.is_cpu() || starts_aligned) && (fits(-1, -2) || fits(-2, -1));
}

struct GroupedProduct {
  Tensor a, b, offsets, scale_a{}, scale_b{};

  explicit GroupedProduct(const Arguments& arguments)
      : a(arguments.tensor(Role::a)),
        b(arguments.tensor(Role::b)),
        offsets(arguments.has(Role::offsets) ? arguments.tensor(Role::offsets) : Tensor()) {}

  [[nodiscard]] std::int64_t groups() const { return offsets.defined() ? offsets.size(0) : a.size(0); }

  [[nodiscard]] bool is_valid() const {
    const auto has_rank = [](const Tensor& operand) { return operand.dim() == 2 || operand.dim() == 3; };
    if (!has_rank(a) || !has_rank(b) || offsets.defined() != (a.dim() == 2 || b.dim() == 2)) return false;
    if (offsets.defined() && (offsets.dim() != 1 || offsets.scalar_type() != at::kInt)) return false;
    const auto fits = [&](const Tensor& operand) {
      return (operand.dim() == 2 || operand.size(0) == groups()) && has_aligned_pitch(operand);
    };
    return groups() > 0 && a.size(-1) == b.size(-2) && fits(a) && fits(b);
  }

  // A scale for each of an operand's `count` rows or columns in each group, as (..., count). Undefined if they do not
  // fit.
  [[nodiscard]] Tensor vector_scales(const Tensor& given, const Tensor& operand, std::int64_t count) const {
    if (operand.dim() == 3) return is_dense(given, {groups(), count}) ? given : Tensor();
    if (a.dim() != b.dim()) return is_dense(given, {count}) ? given : Tensor();
    return is_dense(given, {groups() * count}) ? given.view({groups(), count}) : Tensor();
  }

  // PyTorch pads the rows of the result to 16 bytes.
  [[nodiscard]] Tensor new_result(at::ScalarType type) const {
    const std::int64_t m = a.size(-2), n = b.size(-1), piece = 16 / std::int64_t(at::elementSize(type));
    const std::int64_t pitch = (n + piece - 1) / piece * piece, shape[] = {groups(), m, n},
                       strides[] = {m * pitch, pitch, 1};
    const int skipped = a.dim() == b.dim() ? 0 : 1;
    return at::detail::empty_strided_generic(at::IntArrayRef(shape).slice(skipped),
                                             at::IntArrayRef(strides).slice(skipped),
                                             c10::GetAllocator(a.device().type()), keys_of(a.device()), type);
  }

  Reason run(Attempt& attempt, at::ScalarType type) {
    Tensor d = attempt.results.emplace_back(new_result(type));
    if (a.dim() > b.dim()) {  // groups of columns are groups of the transposed product's rows
      std::tie(a, b, d) = std::tuple(b.mT(), a.mT(), d.mT());
      std::swap(scale_a, scale_b);
    }
    bridge::Call call{.a = input_array(a), .b = input_array(b), .d = output_array(d)};
    if (offsets.defined()) call.offsets = input_array(offsets);
    if (a.dim() < b.dim()) {
      call.clears_rest = d.is_contiguous();
      if (!call.clears_rest) d.zero_();
    }
    if (scale_a.defined()) {
      call.scale_a = input_array(scale_a.unsqueeze(-1));
      call.scale_b = input_array(scale_b.unsqueeze(-2));
    }
    if (attempt.arguments.flag(Role::use_fast_accum)) call.math = bridge::Math::fp8_fast;
    attempt.choose_math(call, allows_tf32(at::Float32Op::MATMUL));
    return attempt.run(call);
  }
};

inline bool gives_type(const Arguments& arguments, at::ScalarType type) {
  return !arguments.has(Role::out_dtype) || arguments[Role::out_dtype].toScalarType() == type;
}

inline Reason grouped_product(Attempt& attempt) {
  const Arguments& arguments = attempt.arguments;
  GroupedProduct product(arguments);
  const at::ScalarType type = product.a.scalar_type();
  if ((!is_half(type) && type != at::kFloat) || product.b.scalar_type() != type || !gives_type(arguments, type))
    return reasons::types;
  if (!product.is_valid() || arguments.has(Role::bias) || arguments.has(Role::out)) return reasons::shapes;
  return product.run(attempt, type);
}

inline Reason scaled_grouped_product(Attempt& attempt) {
  const Arguments& arguments = attempt.arguments;
  GroupedProduct product(arguments);
  const Tensor &a = product.a, &b = product.b;
  if (a.scalar_type() != at::kFloat8_e4m3fn || b.scalar_type() != at::kFloat8_e4m3fn ||
      !gives_type(arguments, at::kBFloat16))
    return reasons::types;
  if (!attempt.device.is_cuda() || !product.is_valid() || !are_k_major(a, b) || b.size(-2) % 16 != 0 ||
      b.size(-1) % 16 != 0 || arguments.has(Role::bias) || arguments.has(Role::out))
    return reasons::shapes;
  const Scales scales(arguments);
  if (!scales.may_be(ScalingType::RowWise, ScalingType::RowWise)) return reasons::scales;
  product.scale_a = product.vector_scales(scales.a->values, a, a.size(-2));
  product.scale_b = product.vector_scales(scales.b->values, b, b.size(-1));
  if (!product.scale_a.defined() || !product.scale_b.defined()) return reasons::scales;
  return product.run(attempt, at::kBFloat16);
}

}  // namespace estoc::aten
