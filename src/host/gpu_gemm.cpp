#include "host/gpu_gemm.hpp"

#include <estoc/epilogue/linear_arguments.hpp>
#include <estoc/op/gemm_launch.hpp>

namespace estoc::detail {
namespace {

Factor factor(double value, Scaling scaling) {
  if (scaling == Scaling::whole) return {.whole = i64(value)};
  return scaling == Scaling::f64 ? Factor{.f64 = value} : Factor{.f32 = float(value)};
}

class CompiledLauncher {
 public:
  CompiledLauncher(Gpu& gpu, const GemmProblem& problem, const Decision& decision, void* stream)
      : gpu_(gpu), stream_(stream), multiprocessors_(decision.multiprocessors) {
    for (const KernelKey& key : kernels_of(decision, problem)) kernels_[int(key.kind)] = gpu.kernel(key);
  }

  void set_epilogue(const GemmProblem& problem, const GemmPlan& plan) {
    const bool swapped = !plan.finishes && swaps_operands(plan.kernel);
    epilogue_ = {factor(problem.alpha, scaling_of(problem)), factor(problem.beta, scaling_of(problem)),
                 view_of(swapped ? transposed(problem.c) : problem.c, kernel_batches(problem).inner)};
  }

  arch::TensorMap encode(const arch::TensorMapSpec& spec) { return gpu_.encode(spec); }
  [[nodiscard]] int multiprocessors() const { return multiprocessors_; }
  void repack(const LaunchShape& shape, RepackArguments arguments) { launch(KernelKind::repack, shape, &arguments); }
  void clear(const LaunchShape& shape, ClearArguments arguments) { launch(KernelKind::clear, shape, &arguments); }
  void multiply(const LaunchShape& shape, GemmArguments arguments) { launch(KernelKind::multiply, shape, &arguments); }
  void finish(const LaunchShape& shape, FinishArguments arguments) { launch(KernelKind::finish, shape, &arguments); }

 private:
  void launch(KernelKind kind, const LaunchShape& shape, void* arguments) {
    void* parameters[] = {arguments, &epilogue_};
    gpu_.launch(kernels_[int(kind)], shape, parameters, stream_);
  }

  Gpu& gpu_;
  void* stream_;
  int multiprocessors_;
  Gpu::Kernel kernels_[4] = {};
  LinearArguments epilogue_{};
};

}  // namespace

void run_on_gpu(Gpu& gpu, const GemmProblem& problem, const Decision& decision,
                const std::function<void*(std::size_t)>& allocate_workspace, void* stream) {
  CompiledLauncher launcher(gpu, problem, decision, stream);
  const i64 bytes = decision.plan.workspace_bytes();
  const GpuMemory pooled(gpu, allocate_workspace ? 0 : bytes, stream);
  char* workspace = allocate_workspace && bytes != 0 ? static_cast<char*>(allocate_workspace(bytes)) : pooled.data();
  if (bytes != 0 && (workspace == nullptr || reinterpret_cast<std::uintptr_t>(workspace) % 16 != 0))
    raise<ArgumentError>("allocate_workspace must return ", bytes, " bytes of GPU memory at a multiple of 16");

  const int looped = std::max(problem.batch.size() - 2, 0);
  for (i64 i = 0; i < product(problem.batch) / kernel_batches(problem).total(); ++i) {
    const GemmProblem part = select_batch(problem, looped, i);
    launcher.set_epilogue(part, decision.plan);
    GemmLaunch(launcher, decision.plan, part, workspace).run();
  }
}

}  // namespace estoc::detail
