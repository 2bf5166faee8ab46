// Problems that can share a kernel go into one launch, as many as its parameters hold.
#include "api/gpu_list.hpp"

#include <cstring>
#include <deque>

#include <estoc/launch/gemm_binder.hpp>

#include "plan/long_sums.hpp"

namespace estoc::detail {
namespace {

// The entries of one GemmList.
class PendingList {
 public:
  PendingList(Gpu::Kernel kernel, const LaunchPlan& first, int epilogue_bytes)
      : kernel_(kernel), spec_(first.kernel), epilogue_bytes_(epilogue_bytes) {
    all_.order.cluster = first.work.order.cluster;
  }

  [[nodiscard]] bool takes(Gpu::Kernel kernel, u32 units) const {
    return kernel == kernel_ && count_ < list_capacity(epilogue_bytes_) &&
           all_.order.units + i64(units) <= max_gpu_extent;
  }

  void add(const GemmArguments& arguments, const EpilogueArguments& epilogue) {
    char* const entry = bytes_ + list_header_bytes + i64(count_++) * list_entry_bytes(epilogue_bytes_);
    std::memcpy(entry, &arguments, sizeof arguments);
    std::memcpy(entry + sizeof arguments, &epilogue, epilogue_bytes_);
    std::memcpy(bytes_, &count_, sizeof count_);
    all_.order.units += arguments.order.units;
    all_.order.steps_per_slice = std::max(all_.order.steps_per_slice, arguments.order.steps);
  }

  void launch(Gpu& gpu, void* stream) {
    void* parameters[] = {bytes_};
    const auto shape = [&](auto rules) { return rules.launch_shape(spec_, all_, gpu.hardware().limits()); };
    gpu.launch(kernel_, with_rules(spec_.family, shape), parameters, stream);
  }

 private:
  alignas(GemmArguments) char bytes_[32768] = {};
  Gpu::Kernel kernel_;
  const KernelSpec& spec_;
  int epilogue_bytes_, count_ = 0;
  WorkDistribution all_;  // what the grid depends on
};

// Launches the utility kernels at once, and adds the main kernel's arguments to a pending list.
class ListingLauncher {
 public:
  ListingLauncher(Gpu& gpu, const Problem& problem, const LaunchPlan& plan, void* stream,
                  std::deque<PendingList>& lists)
      : launcher_(gpu, plan, problem.epilogue, stream),
        plan_(plan),
        epilogue_bytes_(epilogue_bytes(problem.epilogue)),
        lists_(lists) {
    fill_epilogue_arguments(launcher_.epilogue(), problem, plan, nullptr, gpu);
  }

  void operator()(const Launch& launch, const auto& arguments) { launcher_(launch, arguments); }
  void operator()(const Launch& launch, const GemmArguments& arguments) {
    const Gpu::Kernel kernel = launcher_.kernel(launch);
    const auto open = std::ranges::find_if(
        lists_, [&](const PendingList& list) { return list.takes(kernel, arguments.order.units); });
    (open != lists_.end() ? *open : lists_.emplace_back(kernel, plan_, epilogue_bytes_))
        .add(arguments, launcher_.epilogue());
  }

 private:
  CompiledLauncher launcher_;
  const LaunchPlan& plan_;
  int epilogue_bytes_;
  std::deque<PendingList>& lists_;
};

bool needs_slices(const Problem& problem, const Config& config, const Hardware& hardware) {
  if (problem.k() <= longest_whole_k) return false;
  Request request = request_for(problem, config, hardware);
  request.signature.traits.listed = true;
  return longest_slice(request, problem.k()) != 0;
}

}  // namespace

void run_list_on_gpu(Gpu& gpu, std::span<const Problem> problems, const Config& config, const Allocator& allocate,
                     void* stream) {
  std::vector<Problem> parts;
  std::vector<std::pair<const Problem*, LaunchPlan>> split;  // a list's kernel has no split-K
  for (const Problem& problem : problems) {
    if (needs_slices(problem, config, gpu.hardware()))
      split.emplace_back(&problem, decide(problem, config, gpu.hardware()).plan);
    else
      for_each_part(problem, [&](const Problem& part) { parts.push_back(part); });
  }
  const std::vector<LaunchPlan> plans = plan_list(parts, config, gpu.hardware());

  std::deque<PendingList> lists;
  std::deque<ListingLauncher> launchers;
  std::vector<i64> offsets{0};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    launchers.emplace_back(gpu, parts[i], plans[i], stream, lists);
    offsets.push_back(offsets.back() + round_up<i64>(plans[i].workspace_bytes, 256));
  }
  const Workspace workspace(gpu, offsets.back(), allocate, stream);
  for (std::size_t i = 0; i < parts.size(); ++i)
    run_launches(plans[i], GemmBinder(plans[i], parts[i], workspace.data() + offsets[i], gpu), launchers[i]);
  for (PendingList& list : lists) list.launch(gpu, stream);
  for (const auto& [problem, plan] : split) run_on_gpu(gpu, *problem, plan, allocate, stream);
}

}  // namespace estoc::detail
