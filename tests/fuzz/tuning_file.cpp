// Any text is refused, or parses as a tuning file. The planner then takes or refuses each of its configs, and storing a
// new config loses none of them.
#include <cstdlib>

#include <estoc/launch/gemm_checks.hpp>

#include "plan/planner.hpp"

using namespace estoc;
using namespace estoc::detail;

namespace {

std::vector<Problem> problems() {
  std::vector<Problem> all;
  for (const DType type : {DType::bf16, DType::f32, DType::e4m3}) {
    const auto matrix = [](DType of, i64 rows, i64 columns) {
      return Tensor(reinterpret_cast<void*>(256), of, {rows, columns}, {columns, 1});
    };
    all.push_back(
        describe_gemm(matrix(type, 16, 512), matrix(type, 512, 128), nullptr, matrix(DType::bf16, 16, 128), "d"));
  }
  return all;
}

void plan_with(const Config& config, const Problem& problem) {
  try {
    decide(problem, config, typical_hardware(arch::Target::sm90), {});
  } catch (const ArgumentError&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const std::vector<Problem> known = problems();
  std::optional<TuningTable> table;
  try {
    table.emplace(std::string_view(data, size));
  } catch (const ArgumentError&) {
    return 0;
  }
  for (const auto& [name, card] : table->sections())
    for (const auto& [problem, winner] : card.entries)
      if (winner.config) plan_with(*winner.config, known[size % known.size()]);

  const Request request = request_for(known[0], {}, typical_hardware(arch::Target::sm90));
  const Config config{.tile = {64, 64, 64}, .stages = 2, .schedule = Schedule::multistage};
  const TuningTable grown(table->text_with("card", request, config, "note"));
  if (grown.find("card", request)->config != config) std::abort();
  for (const auto& [name, card] : table->sections())
    if (grown.sections().at(name).entries.size() < card.entries.size()) std::abort();
  return 0;
}
