#include "plan/planner.hpp"

#include <unordered_map>

#include "plan/shared_kernels.hpp"
#include "support/environment.hpp"

namespace estoc::detail {
namespace {

struct Choice {
  Config config;
  bool tuned = false;
};

Decision decision_for(const GemmProblem& problem, const Request& request, const Choice& choice) {
  const KernelSpec spec = request.spec_for(choice.config);
  const int multiprocessors = request.hardware.multiprocessors;
  GemmPlan plan = request.conv ? plan_steps(*request.conv, request.forms, spec, multiprocessors)
                               : plan_steps(problem, request.forms, spec, multiprocessors);
  if (!plan.finishes) plan.kernel = with_reduce_buffer_if_free(plan.kernel);
  return {plan, choice.config, multiprocessors, choice.tuned};
}

template <class... Parts> void log_plan(const Request& request, const Parts&... parts) {
  log_line("plan ", request.batches, " x ", request.m, " x ", request.n, " x ", request.k, ' ',
           name_of(request.wanted.inputs.a), ": ", parts...);
}

// A winner goes the way of a caller's config, as it did when it was timed.
std::optional<Choice> stored_choice(const GemmProblem& problem, const Request& request, const Tuning& tuning) {
  if (tuning.table == nullptr || request.wanted.config != Config{} || request.batch_invariant) return {};
  const TuningTable::Winner* winner = tuning.table->find(card_in_words(tuning.card_name, request.hardware), request);
  if (winner == nullptr) return {};
  try {
    if (!winner->config) raise<ArgumentError>("this release does not know all of its words");
    Request configured = request;
    configured.wanted.config = *winner->config;
    const Choice choice{ranked_candidates(configured).front().config, true};
    decision_for(problem, request, choice);  // some refusals depend on the extents
    log_plan(request, describe(choice.config), ", stored by estoc tune");
    return choice;
  } catch (const ArgumentError& error) {
    log_plan(request, "passing over the winner on line ", winner->line + 1, " of the tuning file: ", error.what());
    return {};
  }
}

Choice predicted_choice(const Request& request) {
  const Explanation::Candidate best = ranked_candidates(request).front();
  log_plan(request, describe(best.config), ", predicted ", best.predicted_us, " us");
  return {best.config};
}

// Planning takes longer than a launch, and a model repeats its shapes. A layer's three passes may share their extents.
Choice best_choice(const GemmProblem& problem, const Request& request, const Tuning& tuning) {
  struct Remembered {
    Request request;
    u64 table;
    std::string card_name;
    Choice choice;
  };
  constexpr std::size_t most_remembered = 4096;
  thread_local std::unordered_multimap<u64, Remembered> remembered;
  const u64 extents = ((u64(request.m) * 1000003 + request.n) * 1000003 + request.k) * 1000003 + request.batches;
  const u64 table = tuning.table != nullptr ? tuning.table->identity() : 0;
  for (auto [next, end] = remembered.equal_range(extents); next != end; ++next)
    if (const Remembered& old = next->second;
        old.request == request && old.table == table && (table == 0 || old.card_name == tuning.card_name))
      return old.choice;
  const std::optional<Choice> stored = stored_choice(problem, request, tuning);
  const Choice choice = stored ? *stored : predicted_choice(request);
  if (remembered.size() == most_remembered) remembered.clear();
  remembered.emplace(extents, Remembered{request, table, std::string(tuning.card_name), choice});
  return choice;
}

}  // namespace

Decision decide(const GemmProblem& problem, const Config& config, const Hardware& hardware, const Tuning& tuning) {
  const Request request = request_for(problem, config, hardware);
  return decision_for(problem, request, best_choice(problem, request, tuning));
}

std::vector<Decision> decide_together(std::span<const GemmProblem> problems, const Config& config,
                                      const Hardware& hardware) {
  // A kind is planned as a batch of its average problem, with the worst alignments among them.
  std::vector<Request> requests, kinds;
  const auto kind_of = [&](const Request& request) {
    return std::ranges::find_if(kinds, [&](const Request& kind) {
      KernelSpec spec = request.wanted;
      spec.aligned_output = kind.wanted.aligned_output;
      return spec == kind.wanted && request.batch_invariant == kind.batch_invariant;
    });
  };
  for (const GemmProblem& problem : problems) {
    Request& request = requests.emplace_back(request_for(problem, config, hardware));
    request.wanted.variant.listed = true;
    const auto kind = kind_of(request);
    if (kind == kinds.end()) {
      kinds.push_back(request);
      continue;
    }
    const double share = double(request.batches) / double(kind->batches += request.batches);
    for (const auto side : {&Request::m, &Request::n, &Request::k})
      (*kind).*side += i64(share * double(request.*side - (*kind).*side));
    kind->wanted.aligned_output &= request.wanted.aligned_output;
    for (const auto form : {&GemmForms::a, &GemmForms::b})
      if ((request.forms.*form).whole_alignment < (kind->forms.*form).whole_alignment)
        kind->forms.*form = request.forms.*form;
  }
  std::vector<Decision> decisions;
  for (std::size_t i = 0; i < problems.size(); ++i) {
    const Request& kind = *kind_of(requests[i]);
    requests[i].wanted.aligned_output = kind.wanted.aligned_output;
    decisions.push_back(decision_for(problems[i], requests[i], best_choice(problems[i], kind, {})));
  }
  return decisions;
}

}  // namespace estoc::detail
