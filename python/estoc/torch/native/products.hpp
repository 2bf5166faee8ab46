// mm, bmm and mv, each also with an addend, and _int_mm.
#pragma once

#include <ATen/ExpandUtils.h>

#include "attempt.hpp"

namespace estoc::aten {

// The shape of a product whose operands have these ranks, or empty if they do not fit.
inline at::DimVector product_shape(const Tensor& a, int a_rank, const Tensor& b, int b_rank) {
  if (a.dim() != a_rank || b.dim() != b_rank || a.size(-1) != b.size(b_rank == 1 ? 0 : -2)) return {};
  if (b_rank == 1) return {a.size(0)};
  if (b_rank == 2) return {a.size(0), b.size(1)};
  return a.size(0) == b.size(0) ? at::DimVector{a.size(0), a.size(1), b.size(2)} : at::DimVector{};
}

// None where PyTorch would refuse to convert it.
inline std::optional<c10::complex<double>> factor_of(const Arguments& arguments, Role role, at::ScalarType type) {
  if (!arguments.has(role)) return 1;
  const at::Scalar scalar = arguments[role].toScalar();
  if (scalar.isComplex() && !is_complex(type)) return {};
  const c10::complex<double> value = scalar.toComplexDouble();
  const bool overflows = c10::toRealValueType(type) != at::kDouble &&
                         std::max(std::abs(value.real()), std::abs(value.imag())) > std::numeric_limits<float>::max();
  return overflows ? std::nullopt : std::optional(value);
}

template <int a_rank, int b_rank> Reason product(Attempt& attempt) {
  const Arguments& arguments = attempt.arguments;
  const Tensor &a = arguments.tensor(Role::a), &b = arguments.tensor(Role::b);
  const at::ScalarType type = a.scalar_type();
  const at::ScalarType result_type = arguments.has(Role::out_dtype) ? arguments[Role::out_dtype].toScalarType() : type;
  if (!(is_float(type) || is_complex(type)) || b.scalar_type() != type) return reasons::types;
  if (result_type != type && !(is_half(type) && result_type == at::kFloat)) return reasons::types;
  const at::DimVector shape = product_shape(a, a_rank, b, b_rank);
  const auto alpha = factor_of(arguments, Role::alpha, type), beta = factor_of(arguments, Role::beta, type);
  if (shape.empty() || !alpha || !beta) return reasons::shapes;

  bridge::Call call{.a = input_array(a), .b = input_array(b), .alpha = alpha->real(), .alpha_imag = alpha->imag()};
  if (arguments.has(Role::c)) {
    const Tensor& c = arguments.tensor(Role::c);
    if (c.scalar_type() != type && c.scalar_type() != result_type) return reasons::types;
    if (!at::is_expandable_to(c.sizes(), shape)) return reasons::shapes;
    call.beta = beta->real();
    call.beta_imag = beta->imag();
  }
  if (arguments.has(Role::use_gelu)) {  // PyTorch's GELU here differs between its devices
    using enum bridge::Activation;
    call.activation = !arguments.flag(Role::use_gelu) ? relu : attempt.device.is_cuda() ? gelu_tanh : gelu;
  }
  // Whether the overloads with `out_dtype` resize is left to PyTorch.
  if (arguments.has(Role::out_dtype) && arguments.has(Role::out) && arguments.tensor(Role::out).sizes() != shape)
    return reasons::shapes;
  attempt.choose_math(call, b_rank > 1 && allows_tf32(at::Float32Op::MATMUL));
  if (const Reason reason = attempt.add_result(shape, result_type)) return reason;
  call.d = output_array(attempt.results[0]);
  if (call.beta != 0 || call.beta_imag != 0)
    call.c = input_array(arguments.tensor(Role::c));  // it may be d, whose memory may have moved
  return attempt.run(call);
}

inline Reason integer_product(Attempt& attempt) {
  const Arguments& arguments = attempt.arguments;
  const Tensor &a = arguments.tensor(Role::a), &b = arguments.tensor(Role::b);
  if (a.scalar_type() != at::kChar || b.scalar_type() != at::kChar) return reasons::types;
  const at::DimVector shape = product_shape(a, 2, b, 2);
  if (shape.empty()) return reasons::shapes;
  const auto is_multiple_of_8 = [](std::int64_t extent) { return extent > 0 && extent % 8 == 0; };
  if (attempt.device.is_cuda() && !(shape[0] > 16 && std::ranges::all_of(b.sizes(), is_multiple_of_8)))
    return reasons::shapes;
  if (arguments.has(Role::out))
    if (const Tensor& out = arguments.tensor(Role::out); out.sizes() != shape || !out.is_contiguous())
      return reasons::shapes;
  if (const Reason reason = attempt.add_result(shape, at::kInt)) return reason;
  bridge::Call call{.a = input_array(a), .b = input_array(b), .d = output_array(attempt.results[0])};
  return attempt.run(call);
}

}  // namespace estoc::aten
