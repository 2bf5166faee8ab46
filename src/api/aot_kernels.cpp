#include "api/aot_kernels.hpp"

#include <estoc/launch/signature_of.hpp>

#include "api/tuning_file.hpp"

namespace estoc::detail {

void AotKernels::add(const Problem& problem, const Config& config) {
  if (problem.empty()) return;
  check_gpu_extents(problem);
  const TuningTable* const table = active_tuning_table();
  for (const Hardware& hardware : gpus_) {
    add_kernels(decide(problem, config, hardware), problem);
    if (table == nullptr) continue;
    const std::string suffix = gpu_model_key("", hardware);
    for (const auto& [model, entries] : table->sections()) {
      if (!model.ends_with(suffix) || table->find(model, request_for(problem, config, hardware)) == nullptr) continue;
      const std::string_view name = std::string_view(model).substr(0, model.size() - suffix.size());
      add_kernels(decide(problem, config, hardware, {table, name}), problem);
    }
  }
}

void AotKernels::add_kernels(const Decision& decision, const Problem& problem) {
  for (KernelKey& key : kernels_of(decision.plan, problem.epilogue))
    if (std::ranges::find(keys_, key) == keys_.end()) keys_.push_back(std::move(key));
}

std::vector<KernelSource> AotKernels::sources() const {
  std::vector<KernelSource> sources;
  sources.reserve(keys_.size());
  for (const KernelKey& key : keys_) sources.push_back(source_of(key));
  return sources;
}

}  // namespace estoc::detail
