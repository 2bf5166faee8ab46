#include "aten_calls.hpp"

#include <nanobind/stl/string.h>

#include "../estoc/torch/native/bridge.hpp"
#include "api/call.hpp"
#include "api/lowering.hpp"
#include "convolution.hpp"
#include "deferral.hpp"
#include "device/cuda/device.hpp"
#include "jit/cache.hpp"
#include "plan/missing_instructions.hpp"
#include "support/interrupt.hpp"

namespace estoc::python {
namespace {

using bridge::Outcome, bridge::Status;

DType from_bridge(bridge::Type value) {
  switch (value) {
    case bridge::Type::f16: return DType::f16;
    case bridge::Type::bf16: return DType::bf16;
    case bridge::Type::f32: return DType::f32;
    case bridge::Type::f64: return DType::f64;
    case bridge::Type::e4m3: return DType::e4m3;
    case bridge::Type::e5m2: return DType::e5m2;
    case bridge::Type::s8: return DType::s8;
    case bridge::Type::s32: return DType::s32;
    case bridge::Type::c64: return DType::c64;
    case bridge::Type::c128: return DType::c128;
  }
  __builtin_unreachable();
}

Math from_bridge(bridge::Math value) {
  switch (value) {
    case bridge::Math::exact: return Math::exact;
    case bridge::Math::tf32: return Math::tf32;
    case bridge::Math::tf32x3: return Math::tf32x3;
    case bridge::Math::fp8_fast: return Math::fp8_fast;
  }
  __builtin_unreachable();
}

Activation from_bridge(bridge::Activation value) {
  switch (value) {
    case bridge::Activation::identity: return Activation::identity;
    case bridge::Activation::relu: return Activation::relu;
    case bridge::Activation::gelu: return Activation::gelu;
    case bridge::Activation::gelu_tanh: return Activation::gelu_tanh;
  }
  __builtin_unreachable();
}

GemmCall common_part_of(const bridge::Call& given) {
  const auto tensor = [&](const bridge::Array& array) {
    Tensor result(array.data, from_bridge(array.type), {}, {}, given.location);
    result.conjugated = array.conjugated;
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
                .math = from_bridge(given.math),
                .activation = from_bridge(given.activation),
                .batch_invariant = given.batch_invariant,
                .alpha_imag = given.alpha_imag,
                .beta_imag = given.beta_imag};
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
  const bridge::Window& window = given.window;
  const auto axes = [&](const std::int64_t* values) { return per_axis(std::span(values, window.rank)); };
  const ConvPass pass = given.operation == fprop   ? ConvPass::fprop
                        : given.operation == dgrad ? ConvPass::dgrad
                                                   : ConvPass::wgrad;
  return detail::kind_of(
      detail::Convolution{.pass = pass,
                          .parameters = {axes(window.stride), axes(window.padding), axes(window.padding_after),
                                         axes(window.dilation), window.groups},
                          .layout = ConvLayout::nchw,
                          .may_crop = true},
      "the result");
}

Outcome run_bridged(const bridge::Call& given, detail::SharedRepacks* shared) {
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
  detail::run_call(call, given.stream, kind, shared);
  return {};
}

Outcome run_in_order(std::span<const bridge::Call> calls) {
  detail::SharedRepacks shared;
  Outcome all;
  for (const bridge::Call& call : calls) {
    const Outcome outcome = run_bridged(call, calls.size() > 1 ? &shared : nullptr);
    if (outcome.status == Status::refused) return outcome;
    if (outcome.status == Status::deferred) all = outcome;  // the others' kernels must be found too
  }
  return all;
}

// As with PyTorch's own kernels, Ctrl-C takes effect after the call.
Outcome outcome_of(const bridge::Call* calls, std::size_t count) {
  thread_local std::string message;
  const detail::HeldInterrupts held;
  const auto with = [](Status status, const std::exception& error) {
    return Outcome{status, (message = error.what()).c_str()};
  };
  try {
    return run_in_order({calls, count});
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
