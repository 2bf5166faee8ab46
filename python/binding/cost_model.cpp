#include "cost_model.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "ahead_of_time.hpp"
#include "plan/search.hpp"

namespace estoc::python {
namespace {

using detail::CostCoefficients, detail::Hardware, detail::Request;
using CoefficientValues = std::map<std::string, double>;

struct Coefficient {
  const char *name, *unit, *meaning;
  double CostCoefficients::* field;
};

constexpr Coefficient all_coefficients[] = {
#define ESTOC_COEFFICIENT(name, unit, meaning) {#name, #unit, meaning, &CostCoefficients::name},
#include "plan/cost_coefficients.def"
#undef ESTOC_COEFFICIENT
};

CostCoefficients coefficients_from(const CoefficientValues& values) {
  CostCoefficients coefficients{};
  for (const Coefficient& coefficient : all_coefficients) {
    const auto found = values.find(coefficient.name);
    if (found == values.end()) detail::raise<ArgumentError>("the coefficient ", coefficient.name, " has no value");
    coefficients.*coefficient.field = found->second;
  }
  return coefficients;
}

// The planner's candidates for each of some problems. Coefficients change their ranking, but never the set.
class Candidates {
 public:
  Candidates(const std::vector<ConfiguredProblem>& problems, const Hardware& hardware) {
    for (const ConfiguredProblem& call : problems) {
      const Request& request = requests_.emplace_back(request_for(call.problem, call.config, hardware));
      std::vector<Config>& configs = configs_.emplace_back();
      for (const Explanation::Candidate& candidate : ranked_candidates(request)) configs.push_back(candidate.config);
    }
  }

  [[nodiscard]] const std::vector<std::vector<Config>>& configs() const { return configs_; }

  [[nodiscard]] std::vector<double> predict_us(const CoefficientValues& values) const {
    const CostCoefficients coefficients = coefficients_from(values);
    std::vector<double> times;
    for (std::size_t problem = 0; problem < requests_.size(); ++problem) {
      Request request = requests_[problem];
      request.hardware.coefficients = &coefficients;
      const std::vector<Explanation::Candidate> ranked = ranked_candidates(request);
      for (const Config& config : configs_[problem])
        times.push_back(std::ranges::find(ranked, config, &Explanation::Candidate::config)->predicted_us);
    }
    return times;
  }

 private:
  std::vector<Request> requests_;
  std::vector<std::vector<Config>> configs_;
};

}  // namespace

void bind_cost_model(nb::module_& module) {
  module.def("cost_coefficients", [](const Hardware& hardware) {
    nb::list listed;
    for (const auto& [name, unit, meaning, field] : all_coefficients)
      listed.append(nb::make_tuple(name, unit, meaning, hardware.coefficients->*field));
    return listed;
  });
  nb::class_<Candidates>(module, "Candidates")
      .def(nb::init<const std::vector<ConfiguredProblem>&, const Hardware&>())
      .def_prop_ro("configs", &Candidates::configs, nb::rv_policy::copy)
      .def("predict_us", &Candidates::predict_us, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace estoc::python
