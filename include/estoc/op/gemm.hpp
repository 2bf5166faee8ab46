// The product as a header-only template, for nvcc, HIP or the emulator: one Config, and the caller's own epilogue.
#pragma once

#include <estoc/op/gemm_launch.hpp>
#include <estoc/op/template_launcher.hpp>

namespace estoc {
namespace detail {

template <KernelSpec wanted, bool is_fallback = false, class Epilogue>
void run_template(const GemmProblem& problem, const GemmForms& forms, const Epilogue& epilogue, void* stream,
                  int split_k) {
  if constexpr (refusal(kernel_for(wanted), template_shared_limit) == nullptr) {  // a refusal is a compile error
    TemplateLauncher<wanted, Epilogue, is_fallback> launcher{epilogue, epilogue, stream,
                                                             takes_wide_stores(forms.d, wanted.output)};
    KernelSpec spec = launcher.spec(launcher.aligned_output);
    spec.config.split_k = split_k;
    const GemmPlan plan = plan_steps(problem, forms, spec, launcher.multiprocessors());
    const TemplateWorkspace workspace(plan.workspace_bytes(), stream);
    GemmLaunch(launcher, plan, problem, workspace.data()).run();
  }
}

template <Config given, KernelSpec wanted, bool is_fallback = false, class Epilogue>
void run_config(const GemmProblem& problem, const GemmForms& forms, const Epilogue& epilogue, void* stream) {
  const double sums = double(kernel_batches(problem).total()) * double(problem.m()) * double(problem.n());
  split_if_long<given, wanted>(problem.k(), sums, [&]<KernelSpec spec>(int split_k) {
    run_template<spec, is_fallback>(problem, forms, epilogue, stream, split_k);
  });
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
  require_template_types<math, A, B, D>();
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
      return run_config<config, wide>(problem, forms, epilogue, stream);
  }
  constexpr KernelSpec wanted = template_spec<config, math, A, a_layout, B, b_layout, D, d_layout>();
  if constexpr (wanted.uses_wgmma())
    if (needs_fallback<config, wanted, Epilogue>())
      if constexpr (config.schedule == Schedule::automatic)
        return run_config<fallback_config(config),
                          template_spec<fallback_config(config), math, A, a_layout, B, b_layout, D, d_layout>(), true>(
            problem, forms, epilogue, stream);
  run_config<config, wanted>(problem, forms, epilogue, stream);
}

template <Config config, class A, Layout a_layout, class B, Layout b_layout, class D, Layout d_layout,
          class Epilogue = Identity>
void gemm(const Matrix<A, a_layout>& a, const Matrix<B, b_layout>& b, const Matrix<D, d_layout>& d,
          const Epilogue& epilogue = {}, void* stream = nullptr) {
  gemm<config, Math::exact>(a, b, d, epilogue, stream);
}

}  // namespace estoc
