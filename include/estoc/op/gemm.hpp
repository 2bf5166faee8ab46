// The product as a header-only template, for nvcc, HIP or the emulator: one Config, and the caller's own epilogue.
#pragma once

#include <memory>

#include <estoc/arch/launch.hpp>
#include <estoc/epilogue/activations.hpp>
#include <estoc/op/gemm_kernel.hpp>
#include <estoc/op/gemm_launch.hpp>

namespace estoc {
namespace detail {

// nvcc cannot launch a kernel with a struct among its template arguments, so a spec travels as integers. The target
// is left out, since each pass of the compiler has its own.
template <Schedule schedule, Reduction reduction, Cores cores, DType a_type, DType b_type, Math math, DType output,
          Layout a, Layout b, Layout d, bool aligned_output, int... numbers>
struct FlatSpec {
  ESTOC_HOST_DEVICE static constexpr KernelSpec value() {
    constexpr int n[] = {numbers...};
    return {.config = {.tile = {n[0], n[1], n[2]},
                       .cluster = {n[3], n[4]},
                       .stages = n[5],
                       .schedule = schedule,
                       .split_k = n[13],
                       .reduction = reduction,
                       .cores = cores,
                       .warps = {n[6], n[7], n[8]},
                       .instruction = {n[9], n[10], n[11]},
                       .alignment = n[12]},
            .target = arch::target,
            .inputs = {a_type, b_type, math},
            .output = output,
            .a = a,
            .b = b,
            .d = d,
            .aligned_output = aligned_output,
            .light_epilogue = true};
  }
};

template <KernelSpec s>
using Flattened = FlatSpec<s.config.schedule, s.config.reduction, s.config.cores, s.inputs.a, s.inputs.b, s.inputs.math,
                           s.output, s.a, s.b, s.d, s.aligned_output, s.config.tile.m, s.config.tile.n, s.config.tile.k,
                           s.config.cluster.m, s.config.cluster.n, s.config.stages, s.config.warps.m, s.config.warps.n,
                           s.config.warps.k, s.config.instruction.m, s.config.instruction.n, s.config.instruction.k,
                           s.config.alignment, s.config.split_k>;

template <class Spec, class Epilogue>
__global__ void __launch_bounds__(geometry_of(Spec::value()).threads, 1)
    multiply_kernel(const __grid_constant__ GemmArguments arguments, const __grid_constant__ Epilogue epilogue) {
  multiply<Spec::value()>(arguments, epilogue);
}

template <class Sum, class D, class Epilogue>
__global__ void finish_kernel(FinishArguments arguments, Epilogue epilogue) {
  finish<Sum, D>(arguments, epilogue);
}

template <int element_bytes, bool splits_floats> __global__ void repack_kernel(RepackArguments arguments) {
  repack<element_bytes, splits_floats>(arguments);
}

// A template only so that several translation units may define it.
template <class = void> __global__ void clear_kernel(ClearArguments arguments) { clear(arguments); }

// What the largest card of the vendor gives a block. A launch on a smaller one reports its own limit.
constexpr int template_shared_limit = is_amd(arch::target) ? 65536 : hopper_shared_bytes;

// Every pass of the compiler must agree on this, so it looks at the vendor alone.
template <Config given, Math math, class A, Layout a, class B, Layout b, class D, Layout d>
constexpr KernelSpec template_spec() {
  const arch::Target target = is_amd(arch::target) ? arch::Target::gfx90a : arch::Target::sm90;
  KernelSpec spec{given, target, {dtype_of<A>, dtype_of<B>, math}, dtype_of<D>, a, b, d, true, true};
  Config& config = spec.config;
  if (config.schedule == Schedule::automatic) {
    const bool hopper = target == arch::Target::sm90 && wgmma_takes(spec.inputs) && !asks_for_multistage(config);
    config.schedule = hopper ? Schedule::cooperative : Schedule::multistage;
  }
  if (config.schedule != Schedule::gemv) {
    fill(config.tile.m, 128);
    fill(config.tile.n, 128);
  }
  return completed(spec, template_shared_limit);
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
    launch_on<repack_kernel<wanted.inputs.bytes(), wanted.splits_floats()>>(stream, shape, arguments);
  }
  void clear(const LaunchShape& shape, const ClearArguments& arguments) const {
    if constexpr (wanted.config.reduction == Reduction::serial) launch_on<clear_kernel<>>(stream, shape, arguments);
  }
  void multiply(const LaunchShape& shape, const GemmArguments& arguments) const {
    if constexpr (wanted.config.split_k > 1 && wanted.config.reduction == Reduction::parallel)
      launch_on<multiply_kernel<Flattened<kernel_for(wanted)>, Identity>>(stream, shape, arguments, Identity{});
    else if (aligned_output)
      launch_on<multiply_kernel<Flattened<kernel_for(spec(true))>, Epilogue>>(stream, shape, arguments, epilogue);
    else
      launch_on<multiply_kernel<Flattened<kernel_for(spec(false))>, Epilogue>>(stream, shape, arguments, epilogue);
  }
  void finish(const LaunchShape& shape, const FinishArguments& arguments) const {
    launch_on<finish_kernel<TypeOf<wanted.inputs.sum()>, TypeOf<wanted.output>, Epilogue>>(stream, shape, arguments,
                                                                                           epilogue);
  }
};

// The kernels for a split K serve any `split_k` above 1.
template <KernelSpec wanted, class Epilogue>
void run_template(const GemmProblem& problem, const GemmForms& forms, const Epilogue& epilogue, void* stream,
                  int split_k = wanted.config.split_k) {
  if constexpr (refusal(kernel_for(wanted), template_shared_limit) == nullptr) {  // a refusal is a compile error
    TemplateLauncher<wanted, Epilogue> launcher{epilogue, stream, takes_wide_stores(forms.d, wanted.output)};
    KernelSpec spec = launcher.spec(launcher.aligned_output);
    spec.config.split_k = split_k;
    const GemmPlan plan = plan_steps(problem, forms, spec);
    const auto release = [stream](void* memory) { target::release(memory, stream); };
    const std::unique_ptr<void, decltype(release)> workspace(
        plan.workspace_bytes() != 0 ? target::allocate(plan.workspace_bytes(), stream) : nullptr, release);
    GemmLaunch(launcher, plan, problem, static_cast<char*>(workspace.get())).run();
  }
}

constexpr Config with_alignment(Config config, int alignment) {
  config.alignment = alignment;
  return config;
}

}  // namespace detail

// d[at] = epilogue(sum, at) for the product of a and b in device memory, on a cudaStream_t or hipStream_t. Fields that
// `config` leaves out get fixed defaults; there is no planner here.
template <Config config, Math math, class A, Layout a_layout, class B, Layout b_layout, class D, Layout d_layout,
          class Epilogue = Identity>
void gemm(const Matrix<A, a_layout>& a, const Matrix<B, b_layout>& b, const Matrix<D, d_layout>& d,
          const Epilogue& epilogue = {}, void* stream = nullptr) {
  using namespace detail;
  static_assert(arch::can_multiply(dtype_of<A>, dtype_of<B>), "a and b must have one element type, but for their sign");
  static_assert(bits_of<A> >= 8 && bits_of<D> >= 8 && dtype_of<A> != DType::s32,
                "the inputs must be floating-point or 8-bit integers, and d must not be packed");
  static_assert(math == Math::exact ||
                    (math == Math::fp8_fast ? sizeof(A) == 1 && !is_integer(dtype_of<A>) : dtype_of<A> == DType::f32),
                "tf32 and tf32x3 are for f32 inputs, and fp8_fast for FP8");
  static_assert(!std::is_const_v<D>, "d must be writable");
  const GemmProblem problem = describe_gemm(a, b, nullptr, d, "d");
  check_overlap(a, b, nullptr, d, "d");
  if (problem.empty()) return;
  check_gpu_extents(problem);
  const GemmForms forms{form_in(problem.a, a_layout), form_in(problem.b, b_layout), form_in(problem.d, d_layout)};
  if constexpr (config.schedule == Schedule::gemv && config.alignment == 0) {
    // A copy would cost as much as the product, so there is one kernel for aligned lines and one for any.
    constexpr KernelSpec wide =
        template_spec<with_alignment(config, 16 / sizeof(A)), math, A, a_layout, B, b_layout, D, d_layout>();
    if (gemv_alignment(forms, swaps_operands(wide)) == wide.config.alignment)
      return run_template<wide>(problem, forms, epilogue, stream);
  }
  run_template<template_spec<config, math, A, a_layout, B, b_layout, D, d_layout>()>(problem, forms, epilogue, stream);
}

template <Config config, class A, Layout a_layout, class B, Layout b_layout, class D, Layout d_layout,
          class Epilogue = Identity>
void gemm(const Matrix<A, a_layout>& a, const Matrix<B, b_layout>& b, const Matrix<D, d_layout>& d,
          const Epilogue& epilogue = {}, void* stream = nullptr) {
  gemm<config, Math::exact>(a, b, d, epilogue, stream);
}

}  // namespace estoc
