#include "host/gpu_gemm.hpp"

#include "host/compiled_launcher.hpp"

namespace estoc::detail {

void run_on_gpu(Gpu& gpu, const GemmProblem& problem, const Decision& decision,
                const std::function<void*(std::size_t)>& allocate_workspace, void* stream) {
  CompiledLauncher launcher(gpu, problem, decision, stream);
  const Workspace workspace(gpu, decision.plan.workspace_bytes(), allocate_workspace, stream);
  for_each_part(problem, [&](const GemmProblem& part) {
    fill_epilogue_arguments(launcher.epilogue(), part, decision.plan);
    GemmLaunch(launcher, decision.plan, part, workspace.data()).run();
  });
}

}  // namespace estoc::detail
