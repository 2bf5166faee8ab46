#include "aten_calls.hpp"

#include <nanobind/stl/string.h>

#include "../estoc/torch/native/bridge.hpp"
#include "api/call.hpp"
#include "api/lowering.hpp"
#include "deferral.hpp"
#include "device/cuda/device.hpp"
#include "jit/cache.hpp"
#include "plan/missing_instructions.hpp"
#include "support/interrupt.hpp"

namespace estoc::python {
namespace {

using bridge::Outcome, bridge::Status;

// By the bridge's codes.
constexpr DType bridged_types[] = {DType::f16,  DType::bf16, DType::f32, DType::f64,
                                   DType::e4m3, DType::e5m2, DType::s8,  DType::s32};
constexpr Math bridged_maths[] = {Math::exact, Math::tf32, Math::tf32x3, Math::fp8_fast};
constexpr Activation bridged_activations[] = {Activation::identity, Activation::relu, Activation::gelu,
                                              Activation::gelu_tanh};

GemmCall common_part_of(const bridge::Call& given) {
  const auto tensor = [&](const bridge::Array& array) {
    Tensor result(array.data, bridged_types[int(array.type)], {}, {}, given.location);
    for (int i = 0; i < array.rank; ++i) {
      result.shape.push_back(array.shape[i]);
      result.strides.push_back(array.strides[i]);
    }
    return result;
  };
  const auto set = [&](auto& field, const bridge::Array& array) {
    if (array.rank != bridge::Array::absent) field = tensor(array);
  };
  GemmCall call{.a = tensor(given.a),
                .b = tensor(given.b),
                .d = tensor(given.d),
                .alpha = given.alpha,
                .beta = given.beta,
                .math = bridged_maths[int(given.math)],
                .activation = bridged_activations[int(given.activation)],
                .batch_invariant = given.batch_invariant};
  set(call.c, given.c);
  set(call.bias, given.bias);
  set(call.scale_a, given.scale_a);
  set(call.scale_b, given.scale_b);
  set(call.offsets, given.offsets);
  if (given.allocate != nullptr)
    call.allocate_workspace = [&given](std::size_t bytes) { return given.allocate(given.allocator, bytes); };
  return call;
}

detail::CallKind kind_of(const bridge::Call& given) {
  using enum bridge::Operation;
  if (given.operation == product) return {.d_name = "out", .d_is_new = given.clears_rest};
  const auto& [stride, padding, dilation, groups] = given.window;
  const ConvPass pass = given.operation == fprop   ? ConvPass::fprop
                        : given.operation == dgrad ? ConvPass::dgrad
                                                   : ConvPass::wgrad;
  return detail::kind_of(
      detail::Convolution{pass,
                          {{stride[0], stride[1]}, {padding[0], padding[1]}, {dilation[0], dilation[1]}, groups},
                          ConvLayout::nchw},
      "the result");
}

Outcome run_bridged(const bridge::Call& given) {
  const GemmCall call = common_part_of(given);
  const detail::CallKind kind = kind_of(given);
  if (given.location != Tensor::host) {
    const int capability = detail::cuda_gpu(given.location).capability();
    if (capability < 80) return {Status::refused, "the GPU is older than sm_80"};
    if (detail::lacks_fast_instructions(capability) && !call.batch_invariant &&
        detail::is_bound_by_mma_sync(detail::lowered(call, kind)))
      return {Status::refused, "compute-bound work on compute capability 10.x, whose tcgen05 instructions estoc lacks"};
  }
  if (given.may_defer && defers(call, given.stream, kind)) return {Status::deferred};
  detail::run_call(call, given.stream, kind);
  return {};
}

// As with PyTorch's own kernels, Ctrl-C takes effect after the call.
Outcome outcome_of(const bridge::Call& given) {
  thread_local std::string message;
  const detail::HeldInterrupts held;
  const auto with = [](Status status, const std::exception& error) {
    return Outcome{status, (message = error.what()).c_str()};
  };
  try {
    return run_bridged(given);
  } catch (const ArgumentError& error) {
    return with(Status::refused, error);
  } catch (const DTypeError& error) {
    return with(Status::refused, error);
  } catch (const std::exception& error) {
    return with(Status::failed, error);
  }
}

}  // namespace

void bind_aten_calls(nb::module_& module) {
  module.def("bridge_address", [] { return reinterpret_cast<std::uintptr_t>(bridge::Run{outcome_of}); });
  module.def("cached_binary", [](const std::string& name, const std::string& code, const std::string& toolchain,
                                 const nb::callable& compile) {
    const std::string binary = detail::cached_binary({name, code}, toolchain, [&] {
      const auto compiled = nb::cast<nb::bytes>(compile());
      return std::string(compiled.c_str(), compiled.size());
    });
    return nb::bytes(binary.data(), binary.size());
  });
}

}  // namespace estoc::python
