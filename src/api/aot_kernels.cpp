#include "api/aot_kernels.hpp"

#include <estoc/launch/signature_of.hpp>

#include "api/tuning_file.hpp"

namespace estoc::detail {

void AotKernels::add(const Problem& problem, const Config& config) {
  if (problem.empty()) return;
  check_gpu_extents(problem);
  const TuningTable* const table = winners_in_use();
  for (const Hardware& hardware : cards_) {
    add_kernels(decide(problem, config, hardware), problem);
    if (table == nullptr) continue;
    const std::string after_name = card_in_words("", hardware);
    for (const auto& [card, winners] : table->cards()) {
      if (!card.ends_with(after_name) || table->find(card, request_for(problem, config, hardware)) == nullptr) continue;
      const std::string_view name = std::string_view(card).substr(0, card.size() - after_name.size());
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
