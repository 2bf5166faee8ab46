#include "host/gpu_list.hpp"

#include "host/gpu_gemm.hpp"

namespace estoc::detail {

void run_list_on_gpu(Gpu& gpu, std::span<const GemmProblem> problems, const Config& config,
                     const std::function<void*(std::size_t)>& allocate_workspace, void* stream) {
  std::vector<Decision> decisions;
  decisions.reserve(problems.size());
  for (const GemmProblem& problem : problems) decisions.push_back(decide(problem, config, gpu.hardware()));
  for (std::size_t i = 0; i < problems.size(); ++i)
    run_on_gpu(gpu, problems[i], decisions[i], allocate_workspace, stream);
}

}  // namespace estoc::detail
