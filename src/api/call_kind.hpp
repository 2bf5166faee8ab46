// The public calls share their arrays and options, which GemmCall holds. A CallKind says what the arrays stand for.
#pragma once

#include <concepts>

#include <estoc/host/conv2d.hpp>
#include <estoc/launch/conv_checks.hpp>

namespace estoc::detail {

struct CallKind {
  const char* d_name;  // what the caller's language calls the result
  const char *a_name = "a", *b_name = "b";
  std::optional<Convolution> conv{};
  bool d_is_new = false;  // d is newly allocated: it is dense, and the rows that nothing is stored in must become zeros
};

// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter)
inline const GemmCall& common_part(const GemmCall& call) { return call; }
inline CallKind kind_of(const GemmCall& /*call*/, const char* d_name) { return {d_name}; }

template <class Call>
  requires std::same_as<Call, ConvCall> || std::same_as<Call, Conv2dCall>
GemmCall common_part(const Call& call) {
  return {.a = call.a,
          .b = call.b,
          .c = call.c,
          .d = call.d,
          .alpha = call.alpha,
          .beta = call.beta,
          .config = call.config,
          .device = call.device,
          .allocate_workspace = call.allocate_workspace,
          .math = call.math,
          .bias = call.bias,
          .activation = call.activation,
          .slope = call.slope,
          .scale_a = call.scale_a,
          .scale_b = call.scale_b,
          .scale_d = call.scale_d,
          .traced = call.traced,
          .batch_invariant = call.batch_invariant};
}

inline CallKind kind_of(const Convolution& conv, const char* d_name) {
  const bool is_forward = conv.pass == ConvPass::fprop || conv.output_padding;
  return {d_name, is_forward ? "x" : "dy", conv.pass == ConvPass::wgrad ? "x" : "w", conv};
}
inline CallKind kind_of(const Conv2dCall& call, const char* d_name) {
  return kind_of(of_two_axes(call.pass, {call.stride, call.padding, call.dilation, call.groups}, call.layout), d_name);
}
inline CallKind kind_of(const ConvCall& call, const char* d_name, bool is_transposed = false) {
  Convolution conv{call.pass, {call.stride, call.padding, call.padding_after, call.dilation, call.groups}, call.layout};
  if (is_transposed) {
    if (call.pass != ConvPass::fprop)
      raise<ArgumentError>("pass is set, but conv_transpose has only its forward pass; leave it out");
    conv.pass = ConvPass::dgrad;
    conv.output_padding = call.output_padding;
  } else if (const PerAxis& given = call.output_padding; given[0] != 0 || given[1] != 0 || given[2] != 0) {
    raise<ArgumentError>("output_padding is set, but is only for conv_transpose; call that, or leave it out");
  }
  return kind_of(conv, d_name);
}

inline ConvShape conv_shape_of(const GemmCall& call, const Convolution& conv, const CallKind& kind) {
  return conv_shape_of(conv, {kind.a_name, call.a.shape}, {kind.b_name, call.b.shape}, {kind.d_name, call.d.shape});
}

inline GroupOffsets offsets_in(const Tensor& array) {
  return {array.data, array.strides[0], int(array.shape[0]), array.dtype == DType::s64};
}

inline Indices indices_in(const Tensor& array, i64 limit) {
  return {array.data, array.strides[0], int(std::min<i64>(limit, 0x7fffffff)), array.dtype == DType::s64};
}

inline double beta_of(const GemmCall& call) { return call.beta.value_or(call.c ? 1 : 0); }
inline bool reads_c(const GemmCall& call) { return call.c && (beta_of(call) != 0 || call.beta_imag != 0); }
inline bool has_columns(const GemmCall& call) { return call.quantization || call.b.shape.size() > 1; }
inline bool has_results(const GemmCall& call) { return call.traced != nullptr && !call.traced->results.empty(); }

constexpr bool is_gate(Activation activation) {
  return activation == Activation::swiglu || activation == Activation::geglu || activation == Activation::geglu_tanh;
}

// How the epilogue reads the product's columns.
inline Split split_of(const GemmCall& call) {
  if (is_gate(call.activation)) return Split::halves;
  return call.traced != nullptr ? call.traced->split_of_input(-1).value_or(Split::none) : Split::none;
}

// Calls visit(name, tensor) for all but a traced epilogue's. `Call` is GemmCall, const or not.
template <class Call, class Visit> void for_each_built_in_input(Call& call, const CallKind& kind, Visit visit) {
  visit(kind.a_name, call.a);
  visit(kind.b_name, call.b);
  if (reads_c(call)) visit("c", *call.c);
  if (call.bias) visit("bias", *call.bias);
  if (auto* scale = std::get_if<Tensor>(&call.scale_a)) visit("scale_a", *scale);
  if (auto* scale = std::get_if<Tensor>(&call.scale_b)) visit("scale_b", *scale);
  if (auto* scale = std::get_if<Tensor>(&call.scale_d)) visit("scale_d", *scale);
  if (call.offsets) visit("offsets", *call.offsets);
  if (call.rows) visit("rows", *call.rows);
  if (call.columns) visit("columns", *call.columns);
  if (call.out_rows) visit("out_rows", *call.out_rows);
}

// With the results of a traced epilogue, d only gives the shape of a convolution's gradient.
template <class Visit> void for_each_output(const GemmCall& call, const CallKind& kind, Visit visit) {
  if (!has_results(call)) return visit(kind.d_name, call.d);
  for (const TracedResult& result : call.traced->results) visit(result.name.c_str(), result.array);
}

template <class Visit> void for_each_input(const GemmCall& call, const CallKind& kind, Visit visit) {
  for_each_built_in_input(call, kind, visit);
  if (call.traced != nullptr)
    for (const auto& [name, tensor] : call.traced->arrays) visit(name.c_str(), tensor);
}

}  // namespace estoc::detail
