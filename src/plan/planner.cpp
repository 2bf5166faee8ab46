#include "plan/planner.hpp"

#include "support/environment.hpp"

namespace estoc::detail {
namespace {

Decision decision_for(const GemmProblem& problem, const Request& request, const Config& config) {
  const KernelSpec spec = request.spec_for(config);
  return {request.conv ? plan_steps(*request.conv, request.forms, spec) : plan_steps(problem, request.forms, spec),
          config, request.hardware.multiprocessors};
}

// Planning takes about as long as a launch, and a model repeats a few shapes.
Config best_config(const Request& request) {
  struct Remembered {
    Request request;
    Config config;
  };
  thread_local std::vector<Remembered> recent(251);
  Remembered& slot =
      recent[(((u64(request.m) * 8191 + request.n) * 127 + request.k) * 31 + request.batches) % recent.size()];
  if (slot.request != request) {
    const Explanation::Candidate best = ranked_candidates(request).front();
    log_line("plan ", request.batches, " x ", request.m, " x ", request.n, " x ", request.k, ' ',
             name_of(request.wanted.inputs.a), ": ", describe(best.config), ", predicted ", best.predicted_us, " us");
    slot = {request, best.config};
  }
  return slot.config;
}

}  // namespace

Decision decide(const GemmProblem& problem, const Config& config, const Hardware& hardware) {
  const Request request = request_for(problem, config, hardware);
  return decision_for(problem, request, best_config(request));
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
    decisions.push_back(decision_for(problems[i], requests[i], best_config(kind)));
  }
  return decisions;
}

}  // namespace estoc::detail
