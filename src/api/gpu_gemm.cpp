#include "api/gpu_gemm.hpp"

#include <estoc/op/depthwise_launch.hpp>

#include "api/compiled_launcher.hpp"

namespace estoc::detail {

void run_on_gpu(Gpu& gpu, const GemmProblem& problem, const Decision& decision,
                const std::function<void*(std::size_t)>& allocate_workspace, void* stream) {
  CompiledLauncher launcher(gpu, problem, decision, stream);
  const Workspace workspace(gpu, decision.plan.workspace_bytes(), allocate_workspace, stream);
  if (problem.conv) {
    const GemmPlan& plan = decision.plan;
    const GemmProblem written = as_written(problem, plan);
    fill_epilogue_arguments(launcher.epilogue(), written, plan);
    if (decision.config.schedule == Schedule::depthwise)
      return launch_depthwise(LaunchSteps<CompiledLauncher>{launcher, plan, workspace.data()}, written, *problem.conv);
    return ConvLaunch(launcher, plan, written, *problem.conv, workspace.data()).run();
  }
  if (const MatrixBatch& d = problem.d; problem.groups.clears_rest)
    launcher.launch({.grid = {u32(decision.multiprocessors)}, .block = {bandwidth_threads}, .dependent = true},
                    ClearRestArguments{problem.groups.offsets, reinterpret_cast<u8*>(d.data), int(d.rows),
                                       d.columns * size_of(d.dtype)});
  for_each_part(problem, [&](const GemmProblem& part) {
    fill_epilogue_arguments(launcher.epilogue(), part, decision.plan);
    GemmLaunch(launcher, decision.plan, part, workspace.data()).run();
  });
}

}  // namespace estoc::detail
