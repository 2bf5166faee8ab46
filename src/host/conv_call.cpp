// A convolution joins the way of a product.
#include "host/call.hpp"
#include "host/call_shape.hpp"
#include "host/lowering.hpp"

namespace estoc {
namespace detail {
namespace {

GemmCall common_part(const Conv2dCall& call) {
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

CallKind kind_of(const Conv2dCall& call, const char* d_name) {
  return {d_name, call.pass == ConvPass::fprop ? "x" : "dy", call.pass == ConvPass::wgrad ? "x" : "w",
          Convolution{call.pass, {call.stride, call.padding, call.dilation, call.groups}, call.layout}};
}

}  // namespace

Dims result_shape_of(const Conv2dCall& call) {
  return shape_of(common_part(call), kind_of(call, call.pass == ConvPass::dgrad ? "x_shape" : "w_shape")).result;
}

void run_call(const Conv2dCall& call, void* stream, const char* d_name) {
  run_call(common_part(call), stream, kind_of(call, d_name));
}

Explanation explain_call(const Conv2dCall& call, const char* d_name) {
  return explain_call(common_part(call), kind_of(call, d_name));
}

std::vector<KernelSource> sources_of_call(const Conv2dCall& call, bool load, const char* d_name) {
  return sources_of_call(common_part(call), load, kind_of(call, d_name));
}

GemmProblem problem_of(const Conv2dCall& call, const char* d_name) {
  return lowered(common_part(call), kind_of(call, d_name));
}

}  // namespace detail

void conv2d(const Conv2dCall& call, void* stream) { detail::run_call(call, stream, "d"); }

Explanation explain_conv2d(const Conv2dCall& call) { return detail::explain_call(call, "d"); }

}  // namespace estoc
