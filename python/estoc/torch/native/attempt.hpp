// One attempt to serve an operator's call on estoc.
#pragma once

#include <ATen/Context.h>
#include <ATen/native/Resize.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "arguments.hpp"
#include "tensors.hpp"

namespace estoc::aten {

struct Settings {
  bridge::Run run;
  std::optional<bridge::Math> math;  // with none, PyTorch's switches decide
  bool batch_invariant;
};

// Why a call is left to PyTorch, or null if it has been served. PyTorch raises its own errors for wrong calls.
using Reason = const char*;

namespace reasons {
inline constexpr Reason deferred = "a kernel is being compiled";
inline constexpr Reason types = "types that estoc does not multiply, such as wide integers";
inline constexpr Reason shapes = "shapes or options that estoc does not take";
}  // namespace reasons

inline bool allows_tf32(at::Float32Op operation) {
  return at::globalContext().float32Precision(at::Float32Backend::CUDA, operation) == at::Float32Precision::TF32 &&
         !at::NoTF32Guard::should_disable_tf32();
}

class Attempt {
 public:
  const Arguments& arguments;
  const at::Device device;
  c10::SmallVector<Tensor, 3> results;

  Attempt(const Arguments& given, at::Device where, const Settings& settings)
      : arguments(given), device(where), settings_(settings) {}

  // `pytorch_uses_tf32` says what PyTorch's own kernel would do with f32.
  void choose_math(bridge::Call& call, bool pytorch_uses_tf32) const {
    if (call.a.type != bridge::Type::f32 && call.a.type != bridge::Type::c64) return;
    call.math = settings_.math.value_or(pytorch_uses_tf32 ? bridge::Math::tf32 : bridge::Math::exact);
    call.may_defer = !pytorch_uses_tf32 || call.math == bridge::Math::tf32;
  }

  // Adds a new tensor to the results, or the one that the overload writes.
  Reason add_result(at::IntArrayRef shape, at::ScalarType type) {
    if (!arguments.has(Role::out) && !arguments.is_in_place()) {
      results.push_back(new_tensor(shape, type, device));
      return nullptr;
    }
    const Tensor& out = arguments.tensor(arguments.is_in_place() ? Role::c : Role::out);
    if (out.scalar_type() != type) return reasons::types;
    if (out.sizes() != shape) {
      const auto shares_memory = [&](const c10::IValue& value) {
        return value.isTensor() && value.toTensor().defined() && value.toTensor().is_alias_of(out);
      };
      if (arguments.is_in_place() || std::ranges::count_if(arguments.all(), shares_memory) > 1) return reasons::shapes;
      at::native::resize_output(out, shape);
    }
    results.push_back(out);
    return nullptr;
  }

  Reason run(bridge::Call& call) const { return run({&call, 1}); }

  Reason run(std::span<bridge::Call> calls) const {
    Workspace workspace;
    for (bridge::Call& call : calls) {
      call.batch_invariant = settings_.batch_invariant && call.operation != bridge::Operation::wgrad;
      if (!device.is_cuda()) continue;
      const auto* const cuda = c10::impl::getDeviceGuardImpl(at::kCUDA);
      call.location = std::uint8_t(device.index());
      call.stream = cuda->getStreamNativeHandle(cuda->getStream(device));
      call.allocate = Workspace::allocate;
      call.allocator = &workspace;
    }
    const bridge::Outcome outcome = settings_.run(calls.data(), calls.size());
    if (workspace.failure) std::rethrow_exception(workspace.failure);
    TORCH_CHECK(outcome.status != bridge::Status::failed, "estoc: ", outcome.message);
    return outcome.status == bridge::Status::deferred ? reasons::deferred : outcome.message;
  }

 private:
  // The caching allocator reuses memory in stream order, so it may go back once the work is queued.
  struct Workspace {
    c10::SmallVector<c10::DataPtr, 2> blocks;
    std::exception_ptr failure;

    static void* allocate(void* address, std::size_t bytes) {
      Workspace& self = *static_cast<Workspace*>(address);
      try {
        return self.blocks.emplace_back(c10::GetAllocator(at::kCUDA)->allocate(bytes)).get();
      } catch (...) {
        self.failure = std::current_exception();
        return nullptr;
      }
    }
  };

  const Settings& settings_;
};

}  // namespace estoc::aten
