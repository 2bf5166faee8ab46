// Problems that can share a kernel go into one launch, as many as its parameters hold.
#include "api/gpu_list.hpp"

#include <cstring>
#include <deque>
#include <utility>

#include "api/compiled_launcher.hpp"
#include "api/gpu_gemm.hpp"
#include "plan/long_sums.hpp"

namespace estoc::detail {
namespace {

// The entries of one GemmList.
class PendingList {
 public:
  PendingList(Gpu& gpu, Gpu::Kernel kernel, const Geometry& geometry, int epilogue_bytes)
      : gpu_(gpu), kernel_(kernel), geometry_(geometry), epilogue_bytes_(epilogue_bytes) {}

  [[nodiscard]] bool takes(Gpu::Kernel kernel, u32 units) const {
    return kernel == kernel_ && count_ < list_capacity(epilogue_bytes_) && all_.units + i64(units) <= max_gpu_extent;
  }

  void add(const GemmArguments& arguments, const EpilogueArguments& epilogue) {
    char* const entry = bytes_ + list_header_bytes + i64(count_++) * list_entry_bytes(epilogue_bytes_);
    std::memcpy(entry, &arguments, sizeof arguments);
    std::memcpy(entry + sizeof arguments, &epilogue, epilogue_bytes_);
    std::memcpy(bytes_, &count_, sizeof count_);
    all_.units += arguments.order.units;
    all_.steps_per_slice = std::max(all_.steps_per_slice, arguments.order.steps);
  }

  void launch(void* stream) {
    void* parameters[] = {bytes_};
    gpu_.launch(kernel_, launch_shape(geometry_, all_, gpu_.hardware().multiprocessors), parameters, stream);
  }

 private:
  alignas(GemmArguments) char bytes_[32768] = {};
  Gpu& gpu_;
  Gpu::Kernel kernel_;
  Geometry geometry_;
  int epilogue_bytes_, count_ = 0;
  TileOrder all_;  // what the launch's shape depends on
};

// Launches everything but the product itself, which joins a list.
class ListingLauncher : public CompiledLauncher {
 public:
  ListingLauncher(Gpu& gpu, const GemmProblem& problem, const Decision& decision, void* stream,
                  std::deque<PendingList>& lists)
      : CompiledLauncher(gpu, problem, decision, stream),
        gpu_(gpu),
        problem_(problem),
        plan_(decision.plan),
        lists_(lists) {
    fill_epilogue_arguments(epilogue(), problem, plan_);
  }

  [[nodiscard]] i64 workspace_bytes() const { return round_up<i64>(plan_.workspace_bytes(), 256); }
  void run(char* workspace) { GemmLaunch(*this, plan_, problem_, workspace).run(); }

  using CompiledLauncher::launch;
  void launch(const LaunchShape& /*shape*/, const GemmArguments& arguments) {
    const Gpu::Kernel own = kernel(KernelKind::multiply);
    const auto open =
        std::ranges::find_if(lists_, [&](const PendingList& list) { return list.takes(own, arguments.order.units); });
    PendingList& list = open != lists_.end() ? *open
                                             : lists_.emplace_back(gpu_, own, geometry_of(plan_.kernel),
                                                                   epilogue_bytes(problem_.epilogue));
    list.add(arguments, epilogue());
  }

 private:
  Gpu& gpu_;
  const GemmProblem& problem_;
  const GemmPlan& plan_;
  std::deque<PendingList>& lists_;
};

bool needs_slices(const GemmProblem& problem, const Config& config, const Hardware& hardware) {
  if (problem.k() <= longest_whole_k) return false;
  Request request = request_for(problem, config, hardware);
  request.wanted.variant.listed = true;
  return longest_slice(request, problem.k()) != 0;
}

}  // namespace

void run_list_on_gpu(Gpu& gpu, std::span<const GemmProblem> problems, const Config& config,
                     const std::function<void*(std::size_t)>& allocate_workspace, void* stream) {
  std::vector<GemmProblem> parts;
  std::vector<std::pair<const GemmProblem*, Decision>> split;  // a list's kernel has no slices
  for (const GemmProblem& problem : problems) {
    if (needs_slices(problem, config, gpu.hardware()))
      split.emplace_back(&problem, decide(problem, config, gpu.hardware()));
    else
      for_each_part(problem, [&](const GemmProblem& part) { parts.push_back(part); });
  }
  const std::vector<Decision> decisions = decide_together(parts, config, gpu.hardware());

  std::deque<PendingList> lists;
  std::deque<ListingLauncher> launchers;
  i64 bytes = 0;
  for (std::size_t i = 0; i < parts.size(); ++i)
    bytes += launchers.emplace_back(gpu, parts[i], decisions[i], stream, lists).workspace_bytes();
  const Workspace workspace(gpu, bytes, allocate_workspace, stream);
  char* next = workspace.data();
  for (ListingLauncher& launcher : launchers) launcher.run(std::exchange(next, next + launcher.workspace_bytes()));
  for (PendingList& list : lists) list.launch(stream);
  for (const auto& [problem, decision] : split) run_on_gpu(gpu, *problem, decision, allocate_workspace, stream);
}

}  // namespace estoc::detail
