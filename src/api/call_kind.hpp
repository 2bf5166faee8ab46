// Every operation goes its way as a GemmCall. Its kind says what the arrays stand for.
#pragma once

#include <estoc/host/conv2d.hpp>
#include <estoc/op/conv_problem.hpp>

namespace estoc::detail {

struct CallKind {
  const char* d_name;  // what the caller's language calls the result
  const char *a_name = "a", *b_name = "b";
  std::optional<Convolution> conv{};
  bool d_is_new = false;  // it is dense, and its rows past the last offset must become zeros
};

// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter)
inline const GemmCall& common_part(const GemmCall& call) { return call; }
inline CallKind kind_of(const GemmCall& /*call*/, const char* d_name) { return {d_name}; }

inline GemmCall common_part(const Conv2dCall& call) {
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
  return {d_name, conv.pass == ConvPass::fprop ? "x" : "dy", conv.pass == ConvPass::wgrad ? "x" : "w", conv};
}
inline CallKind kind_of(const Conv2dCall& call, const char* d_name) {
  return kind_of(Convolution{call.pass, {call.stride, call.padding, call.dilation, call.groups}, call.layout}, d_name);
}

inline ConvShape conv_shape_of(const GemmCall& call, const Convolution& conv, const CallKind& kind) {
  return conv_shape_of(conv, {kind.a_name, call.a.shape}, {kind.b_name, call.b.shape}, {kind.d_name, call.d.shape});
}

}  // namespace estoc::detail
