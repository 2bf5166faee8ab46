#include "plan/planner.hpp"

#include <span>

#include "plan/cost_model.hpp"
#include "support/environment.hpp"

namespace estoc::detail {
namespace {

// The planner's whole repertoire, for a row-major result. It is short so that a model's layers share few kernels:
// with those that write slices of K and the one that adds them up, sixteen on Hopper.
struct Shape {
  TileShape tile;
  ClusterShape cluster;
  Schedule schedule;
  bool may_split;
};

constexpr Schedule cooperative = Schedule::cooperative, pingpong = Schedule::pingpong,
                   multistage = Schedule::multistage;

// The last of each list is the plainest, so its refusal is the one that a caller's config has earned.
constexpr Shape hopper_shapes[] = {
    {{128, 256}, {1, 2}, cooperative, false}, {{128, 224}, {2, 1}, cooperative, false},
    {{128, 192}, {2, 1}, cooperative, false}, {{128, 160}, {1, 1}, pingpong, false},
    {{128, 144}, {1, 1}, pingpong, false},    {{128, 128}, {2, 1}, pingpong, false},
    {{128, 128}, {1, 1}, pingpong, true},     {{96, 128}, {1, 1}, pingpong, false},
    {{64, 192}, {1, 1}, pingpong, false},     {{64, 128}, {1, 1}, cooperative, false},
    {{64, 96}, {1, 1}, cooperative, false},   {{16, 64}, {1, 1}, cooperative, false},
    {{64, 64}, {1, 1}, cooperative, true},
};
constexpr Shape multistage_shapes[] = {
    {{128, 256}, {1, 1}, multistage, false},
    {{128, 128}, {1, 1}, multistage, true},
    {{64, 128}, {1, 1}, multistage, false},
    {{64, 64}, {1, 1}, multistage, true},
};

constexpr int most_slices = 1024;

// The caller's fields, and the shape's where the caller left one out.
Config completed(Config config, const Shape& shape, bool mirror) {
  const auto fill = [](int& field, int value) { field = field != 0 ? field : value; };
  fill(config.tile.m, mirror ? shape.tile.n : shape.tile.m);
  fill(config.tile.n, mirror ? shape.tile.m : shape.tile.n);
  fill(config.tile.k, stage_depth);
  fill(config.cluster.m, mirror ? shape.cluster.n : shape.cluster.m);
  fill(config.cluster.n, mirror ? shape.cluster.m : shape.cluster.n);
  fill(config.split_k, 1);
  if (config.schedule == Schedule::automatic) config.schedule = shape.schedule;
  return config;
}

// Slices are worth their workspace only while they put idle multiprocessors to work.
int useful_slices(const Request& request, const TileShape& tile) {
  const i64 tiles = request.batches * ceil_div<i64>(request.m, tile.m) * ceil_div<i64>(request.n, tile.n);
  constexpr int fewest_steps = 4;
  return int(std::min(request.hardware.multiprocessors / tiles, request.k / stage_depth / fewest_steps));
}

// A fault that no choice of the other fields can mend.
void check_request(const Request& request) {
  const Config& config = request.wanted.config;
  if (config.split_k < 0 || config.split_k > most_slices)
    raise<ArgumentError>("config has split_k ", config.split_k, ", but it must be 1 to ", most_slices);
  if (!request.hardware.has_wgmma() && (config.schedule == cooperative || config.schedule == pingpong))
    raise<ArgumentError>("config asks for the ", name_of(config.schedule),
                         " schedule, which needs sm_90, but the device runs sm_", request.hardware.capability,
                         " kernels; use multistage or leave the schedule out");
}

// Whether two neighbours along the kernel's columns are always one aligned load of c.
bool c_comes_in_pairs(const GemmProblem& problem, bool swapped) {
  const Layout layout = swapped ? Layout::column_major : Layout::row_major;
  return as_lines(problem.c, layout).columns % 2 == 0 &&
         has_aligned_lines(problem.c, layout, 2 * size_of(problem.c.dtype));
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
             name_of(request.wanted.input), ": ", describe(best.config), ", predicted ", best.predicted_us, " us");
    slot = {request, best.config};
  }
  return slot.config;
}

}  // namespace

std::string describe(const Config& config) {
  return text("tile ", config.tile.m, 'x', config.tile.n, 'x', config.tile.k, ", cluster ", config.cluster.m, 'x',
              config.cluster.n, ", ", name_of(config.schedule),
              config.stages != 0 ? text(", ", config.stages, " stages") : "",
              config.split_k > 1 ? text(", split_k ", config.split_k) : "");
}

Request request_for(const GemmProblem& problem, const Config& config, const Hardware& hardware) {
  const GemmForms forms = forms_of(problem);
  return {.hardware = hardware,
          .m = problem.m(),
          .n = problem.n(),
          .k = problem.k(),
          .batches = kernel_batches(problem).total(),
          .wanted = {config, problem.a.dtype, problem.d.dtype, forms.a.layout, forms.b.layout, forms.d.layout,
                     forms.d.aligned, true},
          .c_bytes = problem.beta != 0 ? size_of(problem.c.dtype) : 0};
}

std::vector<Explanation::Candidate> ranked_candidates(const Request& request) {
  check_request(request);
  const Config& given = request.wanted.config;
  const bool hopper = request.hardware.has_wgmma() && given.schedule != multistage;
  std::vector<Explanation::Candidate> candidates;
  KernelSpec spec = request.wanted;
  const char* refused = nullptr;
  const auto consider = [&](const Config& config) {
    spec.config = config;
    refused = refusal(kernel_for(spec), request.hardware.shared_bytes);
    if (refused != nullptr) return;
    const Geometry g = geometry_of(kernel_for(spec));
    // With loads of c beside more sums than this, a kernel is slow to compile, and the largest spill registers.
    if (request.c_bytes != 0 && g.accumulators > 128 && given.tile.m == 0 && given.tile.n == 0) return;
    spec.config.stages = g.stages;
    if (std::ranges::count(candidates, spec.config, &Explanation::Candidate::config) == 0)
      candidates.push_back({spec.config, predict_us(request, spec)});
  };
  for (const Shape& shape : hopper ? std::span<const Shape>(hopper_shapes) : multistage_shapes) {
    Config config = completed(given, shape, request.wanted.d == Layout::column_major);
    consider(config);
    if (refused != nullptr || given.split_k != 0 || !shape.may_split) continue;
    config.split_k = useful_slices(request, config.tile);
    if (config.split_k > 1) consider(config);
  }
  if (candidates.empty()) raise<ArgumentError>("config (", describe(spec.config), ") is impossible: ", refused);
  std::ranges::stable_sort(candidates, {}, &Explanation::Candidate::predicted_us);
  return candidates;
}

Decision decide(const GemmProblem& problem, const Config& config, const Hardware& hardware) {
  const Request request = request_for(problem, config, hardware);
  KernelSpec spec = request.wanted;
  spec.config = best_config(request);
  const bool in_kernel = spec.config.split_k == 1 && problem.k() != 0;
  EpilogueKind epilogue = problem.alpha == 1 ? EpilogueKind::identity : EpilogueKind::scaled;
  if (problem.beta != 0)
    epilogue = in_kernel && c_comes_in_pairs(problem, swaps_operands(spec)) ? EpilogueKind::paired_linear
                                                                            : EpilogueKind::linear;
  spec.light_epilogue = problem.beta == 0;
  return {plan_steps(problem, forms_of(problem), spec), spec.config, epilogue, hardware.multiprocessors};
}

}  // namespace estoc::detail
