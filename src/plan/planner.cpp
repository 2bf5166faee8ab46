#include "plan/planner.hpp"

#include <unordered_map>

#include "support/environment.hpp"

namespace estoc::detail {
namespace {

LaunchPlan plan_with(const Request& request, const Config& complete) {
  const DeviceLimits limits = request.hardware.limits();
  return plan_launches(request.signature, complete_and_tile(request.signature, complete, limits.shared_bytes), limits);
}

template <class... Parts> void log_plan(const Request& request, const Parts&... parts) {
  const auto& [m, n, k, batches] = request.signature.extents;
  log_line("plan ", batches.total(), " x ", m, " x ", n, " x ", k, ' ', name_of(request.signature.traits.a.type), ": ",
           parts...);
}

// A tuned config is checked and completed like a caller's, as it was when it was timed.
std::optional<Config> tuned_config(const Request& request, const Tuning& tuning) {
  if (tuning.table == nullptr || request.config != Config{} || request.signature.batch_invariant) return {};
  const TuningTable::Entry* entry = tuning.table->find(gpu_model_key(tuning.gpu_name, request.hardware), request);
  if (entry == nullptr) return {};
  try {
    if (!entry->config) raise<ArgumentError>("this release does not know all of its words");
    const Config config = ranked_candidates({request.signature, *entry->config, request.hardware}).front().config;
    log_plan(request, describe(config), ", stored by estoc tune");
    return config;
  } catch (const ArgumentError& error) {
    log_plan(request, "skipping the tuned config on line ", entry->line + 1, " of the tuning file: ", error.what());
    return {};
  }
}

Config predicted_config(const Request& request) {
  const Explanation::Candidate best = ranked_candidates(request).front();
  log_plan(request, describe(best.config), ", predicted ", best.predicted_us, " us");
  return best.config;
}

// Planning takes longer than a launch, and a model repeats its shapes. The result lasts until the next call.
const Decision& cached_decision(const Request& request, const Tuning& tuning) {
  struct Entry {
    Request request;
    u64 table;
    std::string gpu_name;
    Decision decision;
  };
  constexpr std::size_t max_entries = 4096;
  thread_local std::unordered_multimap<u64, Entry> cache;
  const auto& [m, n, k, batches] = request.signature.extents;
  const u64 hash = ((u64(m) * 1000003 + n) * 1000003 + k) * 1000003 + batches.total();
  const u64 table = tuning.table != nullptr ? tuning.table->identity() : 0;
  for (auto [next, end] = cache.equal_range(hash); next != end; ++next)
    if (const Entry& entry = next->second;
        entry.request == request && entry.table == table && (table == 0 || entry.gpu_name == tuning.gpu_name))
      return entry.decision;
  const std::optional<Config> tuned = tuned_config(request, tuning);
  const Decision decision{plan_with(request, tuned ? *tuned : predicted_config(request)), tuned.has_value()};
  if (cache.size() == max_entries) cache.clear();
  return cache.emplace(hash, Entry{request, table, std::string(tuning.gpu_name), decision})->second.decision;
}

// Makes `average` a batch of problems of the mean size, with the worst alignments among them.
void add_to_average(ProblemSignature& average, const ProblemSignature& added) {
  const i64 count = average.extents.batches.total() + added.extents.batches.total();
  const double share = double(added.extents.batches.total()) / double(count);
  for (const auto side : {&GemmExtents::m, &GemmExtents::n, &GemmExtents::k})
    average.extents.*side += i64(share * double(added.extents.*side - average.extents.*side));
  average.traits.d.aligned &= added.traits.d.aligned;
  for (const auto operand : {&ProblemSignature::a, &ProblemSignature::b})
    if ((added.*operand).length_alignment < (average.*operand).length_alignment) average.*operand = added.*operand;
  average.extents.batches = average.a.matrices = average.b.matrices = average.d.matrices = {1, count};
}

}  // namespace

Decision decide(const Problem& problem, const Config& config, const Hardware& hardware, const Tuning& tuning) {
  return cached_decision(request_for(problem, config, hardware), tuning);
}

std::vector<LaunchPlan> plan_list(std::span<const Problem> problems, const Config& config, const Hardware& hardware) {
  std::vector<Request> requests, averages;
  const auto average_of = [&](const Request& request) {
    return std::ranges::find_if(averages, [&](const Request& average) {
      GemmTraits traits = request.signature.traits;
      traits.d.aligned = average.signature.traits.d.aligned;
      return traits == average.signature.traits &&
             request.signature.batch_invariant == average.signature.batch_invariant;
    });
  };
  for (const Problem& problem : problems) {
    Request& request = requests.emplace_back(request_for(problem, config, hardware));
    request.signature.traits.listed = true;
    request.signature.traits.symmetric = false;
    if (const auto average = average_of(request); average != averages.end())
      add_to_average(average->signature, request.signature);
    else
      averages.push_back(request);
  }
  std::vector<LaunchPlan> plans;
  plans.reserve(requests.size());
  for (Request& request : requests) {
    const Request& average = *average_of(request);
    request.signature.traits.d.aligned = average.signature.traits.d.aligned;
    plans.push_back(plan_with(request, cached_decision(average, {}).plan.tiled.config));
  }
  return plans;
}

}  // namespace estoc::detail
