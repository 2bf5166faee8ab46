#include "api/gpu_launch.hpp"

#include <estoc/launch/conv_binder.hpp>
#include <estoc/launch/depthwise_binder.hpp>
#include <estoc/launch/gemm_binder.hpp>

namespace estoc::detail {

void run_on_gpu(Gpu& gpu, const Problem& problem, const LaunchPlan& plan, const Allocator& allocate, void* stream) {
  CompiledLauncher launcher(gpu, plan, problem.epilogue, stream);
  const Workspace workspace(gpu, plan.workspace_bytes, allocate, stream);
  for_each_part(problem, [&](const Problem& part) {
    fill_epilogue_arguments(launcher.epilogue(), part, plan);
    if (!plan.tiled.conv)
      run_launches(plan, GemmBinder(plan, part, workspace.data(), gpu), launcher);
    else if (plan.kernel.family == Family::depthwise)
      run_launches(plan, DepthwiseBinder(plan, part, workspace.data(), gpu), launcher);
    else
      run_launches(plan, ConvBinder(plan, part, workspace.data(), gpu), launcher);
  });
}

}  // namespace estoc::detail
