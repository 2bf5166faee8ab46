// Collects and prices the configs that the kernel families propose.
#pragma once

#include <estoc/host/gemm.hpp>
#include <estoc/launch/plan_launches.hpp>

#include "plan/request.hpp"

namespace estoc::detail {

inline constexpr int max_slices = 1024;

// The ways of splitting K that earn a tile another kernel.
enum Splits : unsigned {
  in_parallel = 1,
  in_cluster = 2,
  by_stream_k = 4,
  in_small_cluster = 8,  // of up to three blocks
  never_whole = 16,      // it has no kernel without a split
};

// A family's list of these is short, so that a model's layers share few kernels. The last is the plainest, and so its
// refusal is the one that a caller sees.
struct TileCandidate {
  TileShape tile;  // for a row-major result; K counts the taps of a stage if it has several, or is that of a mixed or
                   // sparse product
  Schedule schedule;
  unsigned splits = 0;
  bool only_if_it_fits = false;  // its N must divide the problem's, or nearly
  bool is_tailored = false;      // it is proposed for this problem's M
  bool multicasts_b = false;     // with profit, although the tile is small
};

class Search {
 public:
  explicit Search(const Request& request) : request_(request), limits_(request.hardware.limits()) {}

  [[nodiscard]] const Request& request() const { return request_; }
  [[nodiscard]] const ProblemSignature& signature() const { return request_.signature; }
  [[nodiscard]] const DeviceLimits& limits() const { return limits_; }

  // `given` with the candidate's tile and schedule where it leaves those open, or nothing if the tile does not suit.
  [[nodiscard]] std::optional<Config> config_with(Config given, const TileCandidate& candidate, bool transposed) const;
  // Whether the planner may add a split of K.
  [[nodiscard]] bool may_split() const;
  [[nodiscard]] bool may_split_in_kernel() const;

  // The completed config, with as many slices as a long K needs, if its kernel can be built and can serve the problem.
  std::optional<TiledGemm> accepted(const Config& config);
  // The same, and adds it to the candidates.
  std::optional<TiledGemm> consider(const Config& config);
  // The same config with K in slices of at least `min_steps`. Slices are worth their workspace only while they give
  // work to idle SMs, each of which holds `tiles_per_sm`.
  void consider_split(const TiledGemm& tiled, int tiles_per_sm, int min_steps);

  [[nodiscard]] bool found_any() const { return !candidates_.empty(); }
  std::vector<Explanation::Candidate> ranked() &&;

 private:
  [[nodiscard]] const char* refusal_of(const TiledGemm& tiled) const;
  [[nodiscard]] i64 slices_needed(const TiledGemm& tiled) const;
  [[nodiscard]] bool would_spill(const LaunchPlan& plan) const;

  const Request& request_;
  DeviceLimits limits_;
  std::vector<Explanation::Candidate> candidates_;
  Config last_refused_;
  std::string last_refusal_;
};

// The complete configs that agree with the caller's, fastest first. Throws if there is none.
std::vector<Explanation::Candidate> ranked_candidates(const Request& request);

std::string describe(const Config& config);

}  // namespace estoc::detail
