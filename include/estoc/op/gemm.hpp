// The product as a header-only template, for nvcc or the emulator: one Config, and the caller's own epilogue.
#pragma once

#include <memory>

#include <estoc/arch/launch.hpp>
#include <estoc/op/gemm_kernel.hpp>
#include <estoc/op/gemm_launch.hpp>

namespace estoc {
namespace detail {

// nvcc cannot launch a kernel with a struct among its template arguments, so a spec travels as integers.
template <int m, int n, int k, int cluster_m, int cluster_n, int stages, Schedule schedule, DType input, DType output,
          Layout a, Layout b, Layout d, bool aligned_output>
struct FlatSpec {
  ESTOC_HOST_DEVICE static constexpr KernelSpec value() {
    return {{{m, n, k}, {cluster_m, cluster_n}, stages, schedule}, input, output, a, b, d, aligned_output, true};
  }
};
template <KernelSpec s>
using Flattened = FlatSpec<s.config.tile.m, s.config.tile.n, s.config.tile.k, s.config.cluster.m, s.config.cluster.n,
                           s.config.stages, s.config.schedule, s.input, s.output, s.a, s.b, s.d, s.aligned_output>;

template <class Spec, class Epilogue>
__global__ void __launch_bounds__(geometry_of(Spec::value()).threads, 1)
    multiply_kernel(const __grid_constant__ GemmArguments arguments, const __grid_constant__ Epilogue epilogue) {
  multiply<Spec::value()>(arguments, epilogue);
}

template <class D, class Epilogue> __global__ void finish_kernel(FinishArguments arguments, Epilogue epilogue) {
  finish<D>(arguments, epilogue);
}

// A template only so that several translation units may define it.
template <class = void> __global__ void repack_kernel(RepackArguments arguments) { repack(arguments); }

constexpr Config with_defaults(Config config) {
  if (config.tile.m == 0) config.tile.m = 128;
  if (config.tile.n == 0) config.tile.n = 128;
  if (config.tile.k == 0) config.tile.k = stage_depth;
  if (config.cluster.m == 0) config.cluster.m = 1;
  if (config.cluster.n == 0) config.cluster.n = 1;
  if (config.schedule == Schedule::automatic) config.schedule = Schedule::cooperative;
  return config;
}

template <KernelSpec wanted, class Epilogue> struct TemplateLauncher {
  const Epilogue& epilogue;
  void* stream;
  bool aligned_output;

  static arch::TensorMap encode(const arch::TensorMapSpec& spec) { return make_tensor_map(spec); }
  static int multiprocessors() { return multiprocessor_count(); }

  static constexpr KernelSpec spec(bool aligned) {
    KernelSpec spec = wanted;
    spec.aligned_output = aligned;
    return spec;
  }

  void repack(const LaunchShape& shape, const RepackArguments& arguments) const {
    launch_on<repack_kernel<>>(stream, shape, arguments);
  }
  void multiply(const LaunchShape& shape, const GemmArguments& arguments) const {
    if constexpr (wanted.config.split_k > 1)
      launch_on<multiply_kernel<Flattened<kernel_for(wanted)>, Identity>>(stream, shape, arguments, Identity{});
    else if (aligned_output)
      launch_on<multiply_kernel<Flattened<spec(true)>, Epilogue>>(stream, shape, arguments, epilogue);
    else
      launch_on<multiply_kernel<Flattened<spec(false)>, Epilogue>>(stream, shape, arguments, epilogue);
  }
  void finish(const LaunchShape& shape, const FinishArguments& arguments) const {
    launch_on<finish_kernel<TypeOf<wanted.output>, Epilogue>>(stream, shape, arguments, epilogue);
  }
};

}  // namespace detail

// d[at] = epilogue(sum, at) for the product of a and b in device memory, on a cudaStream_t. Fields that `config`
// leaves out get fixed defaults; there is no planner here.
template <Config config, class A, Layout a_layout, class B, Layout b_layout, class D, Layout d_layout,
          class Epilogue = Identity>
void gemm(const Matrix<A, a_layout>& a, const Matrix<B, b_layout>& b, const Matrix<D, d_layout>& d,
          const Epilogue& epilogue = {}, void* stream = nullptr) {
  using namespace detail;
  static_assert(dtype_of<A> == dtype_of<B>, "a and b must have one element type");
  static_assert(!std::is_const_v<D>, "d must be writable");
  constexpr KernelSpec wanted{
      with_defaults(config), dtype_of<A>, dtype_of<D>, a_layout, b_layout, d_layout, true, true};
  if constexpr (refusal(kernel_for(wanted), hopper_shared_bytes) == nullptr) {  // a refusal is a compile error
    const GemmProblem problem = describe_gemm(a, b, nullptr, d, 1, 0, "d");
    check_overlap(a, b, nullptr, d, "d");
    if (problem.empty()) return;
    check_gpu_extents(problem);
    const GemmForms forms{{a_layout, has_aligned_lines(problem.a, a_layout)},
                          {b_layout, has_aligned_lines(problem.b, b_layout)},
                          as_result(problem.d, {d_layout, has_aligned_lines(problem.d, d_layout)})};
    TemplateLauncher<wanted, Epilogue> launcher{epilogue, stream, forms.d.aligned};
    const GemmPlan plan = plan_steps(problem, forms, launcher.spec(forms.d.aligned));
    const auto release = [stream](void* memory) { target::release(memory, stream); };
    const std::unique_ptr<void, decltype(release)> workspace(
        plan.workspace_bytes() != 0 ? target::allocate(plan.workspace_bytes(), stream) : nullptr, release);
    GemmLaunch(launcher, plan, problem, static_cast<char*>(workspace.get())).run();
  }
}

}  // namespace estoc
