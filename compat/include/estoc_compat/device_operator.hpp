// What all the device-level operators share: checking a problem, launching it, and reporting a Status.
#pragma once

#include <climits>
#include <estoc_compat/kernel_choice.hpp>
#include <optional>

namespace cutlass::detail {

// A call throws this for what estoc's own checks do not cover.
struct Failure {
  Status status;
};

inline void require(bool condition, Status otherwise) {
  if (!condition) throw Failure{otherwise};
}

// In place of the call of an operator that a static_assert has refused.
struct RefusedCall {
  explicit RefusedCall(const auto& /*arguments*/) { require(false, Status::kErrorNotSupported); }
  void launch(TemplateStream /*stream*/) const {}
};

// A `Call` checks the arguments that it is made from, and has launch(TemplateStream).
template <class Call, class Arguments_> class DeviceOperator {
 public:
  using Arguments = Arguments_;

  static Status can_implement(const Arguments& arguments) {
    return status_of([&] { const Call call(arguments); });
  }

  // Workspace comes from the stream's memory pool.
  static std::size_t get_workspace_size(const Arguments& /*arguments*/) { return 0; }

  Status initialize(const Arguments& arguments, void* /*workspace*/ = nullptr, void* /*stream*/ = nullptr,
                    std::nullptr_t /*adapter*/ = nullptr) {
    repeat_ = nullptr;
    return status_ = status_of([&] { call_.emplace(arguments); });
  }
  Status update(const Arguments& arguments, void* workspace = nullptr) { return initialize(arguments, workspace); }

  // Queues the work on a cudaStream_t or hipStream_t. A second run on the same stream plans nothing.
  Status run(void* stream = nullptr, std::nullptr_t /*adapter*/ = nullptr, bool /*launch_with_pdl*/ = false) {
    if (status_ != Status::kSuccess) return status_;
    if (std::exchange(stream_, stream) != stream) repeat_ = nullptr;
    return status_of([&] { repeat_ ? repeat_() : call_->launch({.handle = stream, .repeat = &repeat_}); });
  }
  Status run(const Arguments& arguments, void* workspace = nullptr, void* stream = nullptr,
             std::nullptr_t /*adapter*/ = nullptr, bool /*launch_with_pdl*/ = false) {
    initialize(arguments, workspace, stream);
    return run(stream);
  }

  Status operator()(void* stream = nullptr) { return run(stream); }
  Status operator()(const Arguments& arguments, void* workspace = nullptr, void* stream = nullptr) {
    return run(arguments, workspace, stream);
  }

 private:
  // A KernelError is not caught: only the emulator throws one, and its message is what the caller needs.
  template <class Action> static Status status_of(Action action) try {
    action();
    return Status::kSuccess;
  } catch (const Failure& failure) {
    return failure.status;
  } catch (const estoc::ArgumentError&) {
    return Status::kErrorInvalidProblem;
  } catch (const estoc::DeviceError&) {
    return Status::kErrorInternal;
  }

  std::optional<Call> call_;
  Status status_ = Status::kErrorInvalidProblem;
  void* stream_ = nullptr;
  std::function<void()> repeat_;
};

}  // namespace cutlass::detail
