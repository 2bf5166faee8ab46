// What device::Gemm and GemmBatched share: checking a problem, and launching it.
#pragma once

#include <climits>
#include <estoc_compat/device_kernel.hpp>

namespace cutlass::detail {

// A problem's batches and split-K slices. Strides count elements.
struct Repetition {
  int batches = 1, slices = 1;
  std::int64_t a_stride = 0, b_stride = 0, c_stride = 0, d_stride = 0;
};

template <class Epilogue, class C, estoc::Layout layout> struct EpilogueFunctor {
  typename Epilogue::Params params;
  estoc::Matrix<const C, layout> c;

  template <class Sum> ESTOC_DEVICE auto operator()(Sum sum, estoc::Coordinate at) const {
    return Native<typename Epilogue::ElementCompute>(Epilogue::apply(params, sum, [&] { return c[at]; }));
  }
};

template <class Kernel, class Epilogue, class Arguments_, bool may_split>
class DeviceOperator : Diagnosis<Kernel::unsupported()> {
  static constexpr bool supported = Kernel::unsupported() == Unsupported::nothing;

 public:
  using Arguments = Arguments_;

  static Status can_implement(const Arguments& arguments) {
    if constexpr (supported) {
      const int slices = repetition_of(arguments).slices;
      if (slices < 1 || (slices > 1 && !may_split)) return Status::kErrorInvalidProblem;
      if (Kernel::saturates && arguments.problem_size.k() > max_k_without_overflow) return Status::kErrorNotSupported;
      return status_of([&] { Call(arguments).checked_problem(); });
    }
    return Status::kErrorNotSupported;
  }

  // Workspace comes from the stream's memory pool.
  static std::size_t get_workspace_size(const Arguments& /*arguments*/) { return 0; }

  Status initialize(const Arguments& arguments, void* /*workspace*/ = nullptr, void* /*stream*/ = nullptr) {
    arguments_ = arguments;
    return status_ = can_implement(arguments);
  }
  Status update(const Arguments& arguments, void* workspace = nullptr) { return initialize(arguments, workspace); }

  // Queues the product on a cudaStream_t or hipStream_t.
  Status run(void* stream = nullptr) {
    if constexpr (supported)
      if (status_ == Status::kSuccess) return status_of([&] { Call(arguments_).launch(stream); });
    return status_;
  }

  Status operator()(void* stream = nullptr) { return run(stream); }
  Status operator()(const Arguments& arguments, void* workspace = nullptr, void* stream = nullptr) {
    initialize(arguments, workspace, stream);
    return run(stream);
  }

 private:
  // The kernel's accumulators wrap, which equals saturation only while they cannot overflow.
  template <class T> static constexpr int largest = std::is_signed_v<T> ? 128 : 255;
  static constexpr int max_k_without_overflow = INT_MAX / largest<typename Kernel::A> / largest<typename Kernel::B>;

  // A KernelError is not caught: only the emulator throws one, and its message is what the caller needs.
  template <class Action> static Status status_of(Action action) try {
    action();
    return Status::kSuccess;
  } catch (const estoc::ArgumentError&) {
    return Status::kErrorInvalidProblem;
  } catch (const estoc::DeviceError&) {
    return Status::kErrorInternal;
  }

  struct Call {
    using C = typename Kernel::C;
    Repetition repeat;
    estoc::Matrix<const typename Kernel::A, Kernel::a_layout> a;
    estoc::Matrix<const typename Kernel::B, Kernel::b_layout> b;
    estoc::Matrix<C, Kernel::c_layout> d;
    EpilogueFunctor<Epilogue, C, Kernel::c_layout> epilogue{};

    explicit Call(const Arguments& arguments) : repeat(repetition_of(arguments)) {
      const gemm::GemmCoord size = arguments.problem_size;
      view(a, arguments.ref_A, size.mk(), repeat.a_stride);
      view(b, arguments.ref_B, size.kn(), repeat.b_stride);
      view(epilogue.c, arguments.ref_C, size.mn(), repeat.c_stride);
      view(d, arguments.ref_D, size.mn(), repeat.d_stride);
      epilogue.params = arguments.epilogue;
    }

    template <class Matrix, class Ref>
    void view(Matrix& matrix, Ref ref, MatrixCoord extent, std::int64_t stride) const {
      auto* data = reinterpret_cast<decltype(matrix.data)>(ref.data());
      matrix = {data, extent.row(), extent.column(), ref.stride(0), repeat.batches, stride};
    }

    estoc::detail::Problem checked_problem() const {
      const estoc::Tensor c = epilogue.c;
      const estoc::Tensor* source = Epilogue::may_read_c(epilogue.params) ? &c : nullptr;
      const auto problem = estoc::detail::describe_gemm(a, b, source, d, "D");
      estoc::detail::check_overlap(a, b, source, d, "D");
      check_gpu_extents(problem);
      return problem;
    }

    void launch(void* stream) const {
      if constexpr (may_split)
        if (repeat.slices > 1) return launch_split(stream);
      estoc::gemm<Kernel::config(1), Kernel::math>(a, b, d, epilogue, stream);
    }

    // The template's config fixes the number of slices, but one kernel serves any.
    void launch_split(void* stream) const {
      const auto problem = checked_problem();
      if (problem.empty()) return;
      estoc::detail::run_gemm_template<Kernel::traits(), Kernel::completed(2)>(
          problem, template_signature(problem, Kernel::traits()), epilogue, stream, repeat.slices);
    }
  };

  Arguments arguments_;
  Status status_ = Status::kErrorInvalidProblem;
};

}  // namespace cutlass::detail
