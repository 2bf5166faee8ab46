#include "api/gpu_launch.hpp"

#include <estoc/launch/conv_binder.hpp>
#include <estoc/launch/depthwise_binder.hpp>
#include <estoc/launch/gemm_binder.hpp>

namespace estoc::detail {
namespace {

void with_binder(Gpu& gpu, const Problem& part, const LaunchPlan& plan, char* workspace, auto visit) {
  if (!plan.tiled.conv)
    visit(GemmBinder(plan, part, workspace, gpu));
  else if (plan.kernel.family == Family::depthwise)
    visit(DepthwiseBinder(plan, part, workspace, gpu));
  else
    visit(ConvBinder(plan, part, workspace, gpu));
}

void launch_parts(Gpu& gpu, const Problem& problem, const LaunchPlan& plan, char* workspace,
                  CompiledLauncher& launcher) {
  const auto launch = [&](const Problem& part) {
    fill_epilogue_arguments(launcher.epilogue(), part, plan, workspace, gpu);
    with_binder(gpu, part, plan, workspace, [&](const auto& binder) { run_launches(plan, binder, launcher); });
  };
  if (plan.partials.empty() && !plan.copies[2]) return for_each_part(problem, launch);
  for_each_part(in_workspace(problem, plan, workspace), launch);
  run_last_launches(plan, problem, workspace, launcher);
}

// The parts of a problem overwrite each other's copies, and tf32x3 copies A and B differently.
bool can_share_repacks(const Problem& problem, const LaunchPlan& plan) {
  return (plan.copies[0] || plan.copies[1]) && (problem.conv() || problem.batch.size() <= 2) &&
         !plan.tiled.splits_tf32x3() && problem.a.gathered == Axis::none;
}

SharedRepacks::Key key_of(Gpu& gpu, const Problem& problem, LaunchPlan plan, const Launch& repack) {
  SharedRepacks::Key key{gpu.kernel(kernel_key(plan, repack, problem.epilogue)), {}};
  plan.copies[repack.operand]->range.offset = 0;
  with_binder(gpu, problem, plan, nullptr, [&](const auto& binder) { key.arguments = binder.repack(repack.operand); });
  key.arguments.operand = 0;
  return key;
}

void run_sharing_repacks(Gpu& gpu, const Problem& problem, const LaunchPlan& whole, const Allocator& allocate,
                         void* stream, SharedRepacks& shared) {
  LaunchPlan plan = whole;
  std::optional<SharedRepacks::Key> keys[2];
  char* earlier[2] = {};
  i64 saved = 0;  // the bytes at the start of the workspace that nothing uses
  plan.launches.clear();
  for (const Launch& launch : whole.launches) {
    const int operand = launch.operand;
    if (launch.kind == KernelKind::repack)
      earlier[operand] = shared.find(keys[operand].emplace(key_of(gpu, problem, whole, launch)));
    if (launch.kind != KernelKind::repack || earlier[operand] == nullptr)
      plan.launches.push_back(launch);
    else if (plan.copies[operand]->range.offset == saved)
      saved += plan.copy_bytes(operand);
  }

  CompiledLauncher launcher(gpu, plan, problem.epilogue, stream);
  const Workspace workspace(gpu, plan.workspace_bytes - saved, allocate, stream);
  char* const start = workspace.data() != nullptr ? workspace.data() - saved : std::max(earlier[0], earlier[1]);
  for (int operand = 0; operand < 2; ++operand)
    if (earlier[operand] != nullptr) plan.copies[operand]->range.offset = earlier[operand] - start;
  launch_parts(gpu, problem, plan, start, launcher);
  for (int operand = 0; operand < 2; ++operand)
    if (keys[operand] && earlier[operand] == nullptr)
      shared.add(*keys[operand], start + plan.copies[operand]->range.offset);
}

}  // namespace

void run_on_gpu(Gpu& gpu, const Problem& problem, const LaunchPlan& plan, const Allocator& allocate, void* stream,
                SharedRepacks* shared) {
  if (shared != nullptr && allocate && can_share_repacks(problem, plan))
    return run_sharing_repacks(gpu, problem, plan, allocate, stream, *shared);
  CompiledLauncher launcher(gpu, plan, problem.epilogue, stream);
  const Workspace workspace(gpu, plan.workspace_bytes, allocate, stream);
  launch_parts(gpu, problem, plan, workspace.data(), launcher);
}

}  // namespace estoc::detail
