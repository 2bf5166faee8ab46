#include "plan/search.hpp"

#include "plan/cost_model.hpp"
#include "plan/families/families.hpp"
#include "plan/long_sums.hpp"

namespace estoc::detail {
namespace {

// A fault that no choice of the other fields can mend.
void check_request(const Request& request) {
  const auto& [signature, config, hardware] = request;
  const Ragged ragged = signature.traits.ragged;
  if (config.split_k < 0 || (config.split_k > max_slices && !would_wrap(signature)))
    raise<ArgumentError>("config has split_k ", config.split_k, ", but it must be 1 to ", max_slices);
  const bool splits_in_kernel = config.split_k > 1 && reduces_in_kernel(config);
  if (config.split_k > 1 && signature.traits.listed)
    raise<ArgumentError>("config has split_k ", config.split_k, ", but lists are not split; leave it out");
  if (splits_in_kernel && ragged != Ragged::none)
    raise<ArgumentError>("config has split_k ", config.split_k,
                         ", but groups are split only with a parallel reduction; leave the reduction out");
  const bool splits = splits_in_kernel || config.reduction == Reduction::stream_k || config.warps.k > 1;
  if (signature.batch_invariant && (splits || config.schedule == Schedule::gemv))
    raise<ArgumentError>("batch_invariant is set, but config asks for ",
                         splits ? "a split of K within the kernel" : "the gemv schedule",
                         ", whose order of sums can depend on M; leave one of them out");
  if (family_of(config.schedule) != Family::hopper) return;
  if (signature.extents.k == 0 && ragged == Ragged::m)
    raise<ArgumentError>("K is 0, for which groups of rows need the multistage schedule; leave the schedule out");
  if (!hardware.has_wgmma())
    raise<ArgumentError>("config asks for the ", name_of(config.schedule),
                         " schedule, which needs sm_90, but the device runs ",
                         hardware.vendor() == Vendor::amd ? "gfx" : "sm_", hardware.capability,
                         " kernels; use multistage or leave the schedule out");
}

// Each family serves only where the ones before it cannot, except that a few channels waste most of each TMA row.
void propose_for_convolution(Search& search) {
  const auto& [signature, given, hardware] = search.request();
  const bool automatic = given.schedule == Schedule::automatic, hopper = suits_hopper(search.request());
  propose_depthwise(search);
  if (given.schedule == Schedule::depthwise || search.found_any()) return;
  if (hopper) propose_hopper(search);
  const bool few_channels =
      !signature.batch_invariant && signature.conv->shape.tap_channels() * signature.traits.input_bytes() <= 64;
  if (!hopper || (automatic && (!search.found_any() || few_channels))) propose_multistage(search);
}

void propose_for_gemm(Search& search) {
  const auto& [signature, given, hardware] = search.request();
  const GemmTraits& traits = signature.traits;
  const bool hopper = suits_hopper(search.request());
  // Large multistage tiles beat wgmma only by reading f32 in place, where wgmma would need it transposed or split.
  const bool k_major = traits.a.major == arch::Major::k && traits.b.major == arch::Major::k;
  const bool spares_repack = given.schedule == Schedule::automatic && !signature.batch_invariant &&
                             traits.input_bytes() == 4 && (!k_major || traits.math == Math::tf32x3);
  propose_gemv(search, !hopper);
  propose_small_multistage(search);
  if (given.schedule != Schedule::gemv && (!hopper || spares_repack)) propose_multistage(search);
  if (hopper) propose_hopper(search);
}

}  // namespace

std::optional<Config> Search::config_with(Config given, const TileCandidate& candidate, bool transposed) const {
  const TileShape tile = candidate.tile;
  const i64 columns = transposed ? signature().extents.m : signature().extents.n;
  if (candidate.only_if_it_fits && round_up<i64>(columns, tile.n) - columns > columns / 25) return {};
  fill(given.tile.m, transposed ? tile.n : tile.m);
  fill(given.tile.n, transposed ? tile.m : tile.n);
  if (given.schedule == Schedule::automatic) given.schedule = candidate.schedule;
  return given;
}

bool Search::may_split() const {
  return request_.config.split_k == 0 && request_.config.reduction != Reduction::stream_k &&
         !signature().batch_invariant && !signature().traits.listed && signature().traits.ragged != Ragged::k;
}

bool Search::may_split_in_kernel() const { return may_split() && signature().traits.ragged == Ragged::none; }

const char* Search::refusal_of(const TiledGemm& tiled) const {
  if (const char* reason = refusal(tiled.traits, tiled.config, limits_.shared_bytes)) return reason;
  return shape_refusal(signature(), tiled);
}

// The split_k that accuracy needs, or 0 if the config already has it. Only a parallel reduction adds integers in 64
// bits.
i64 Search::slices_needed(const TiledGemm& tiled) const {
  const Config& config = tiled.config;
  if (tiled.traits.listed || config.schedule == Schedule::depthwise) return 0;
  const i64 longest = longest_slice(request_, tiled.extents.k);
  if (longest == 0) return 0;
  const bool wraps = would_wrap(signature());
  const i64 slices = std::min<i64>(slices_no_longer_than(longest, tiled.extents.k, config.tile.k),
                                   wraps ? max_gpu_extent : max_slices);
  const bool has_enough = slices <= config.split_k && (!wraps || config.reduction == Reduction::parallel);
  return has_enough ? 0 : std::max<i64>(slices, config.split_k);
}

std::optional<TiledGemm> Search::accepted(const Config& config) {
  TiledGemm tiled = complete_and_tile(signature(), config, limits_.shared_bytes);
  const char* reason = refusal_of(tiled);
  if (const i64 slices = reason == nullptr ? slices_needed(tiled) : 0; slices != 0) {
    Config split = config;
    split.split_k = int(slices);
    split.reduction = Reduction::parallel;
    tiled = complete_and_tile(signature(), split, limits_.shared_bytes);
    reason = refusal_of(tiled);
  }
  const bool splits_in_cluster = tiled.config.reduction == Reduction::cluster;
  if (reason == nullptr &&
      (splits_in_cluster ? tiled.config.split_k : tiled.cluster_blocks()) > request_.hardware.largest_cluster)
    reason = "its cluster has more blocks than this CUDA context can run together; leave it to the planner";
  if (reason == nullptr) return tiled;
  last_refused_ = tiled.config;
  last_refusal_ = reason;
  return {};
}

// Beside so many accumulators, an epilogue that reads a matrix is slow to compile, and the largest tiles spill, sooner
// with gathers or sinks. So do a reduction that holds a subtile's values, and a strided dgrad with more than a light
// epilogue. A large tile has no registers left for a scale of each column.
bool Search::would_spill(const LaunchPlan& plan) const {
  const int registers = plan.block.accumulator_registers;
  const auto holds_values = [](const SinkInfo& sink) {
    return sink.kind == SinkKind::logsumexp || (is_reduction(sink.kind) && !sink.keeps_rows);
  };
  const TileShape tile = plan.kernel.tile;
  return (plan.kernel.b.scales.width == 1 && tile.m * tile.n > 128 * 128) ||
         (signature().source_bytes != 0 && !plan.kernel.d.accumulates && !plan.block.promoted &&
          registers > (plan.kernel.pingpong && !plan.kernel.gathers() && signature().sinks.each.empty() ? 192 : 128)) ||
         (registers >= 192 && !plan.block.promoted && std::ranges::any_of(signature().sinks.each, holds_values)) ||
         (plan.kernel.conv.stride_phases && !plan.kernel.d.light_epilogue && registers >= 192);
}

std::optional<TiledGemm> Search::consider(const Config& config) {
  std::optional<TiledGemm> tiled = accepted(config);
  if (!tiled) return {};
  try {
    const LaunchPlan plan = plan_launches(signature(), *tiled, limits_);
    if (request_.config.tile.m == 0 && request_.config.tile.n == 0 && would_spill(plan)) return {};
    const Config named =
        with_rules(config, [&](auto rules) { return rules.explicit_config(plan.kernel, tiled->config); });
    if (std::ranges::count(candidates_, named, &Explanation::Candidate::config) == 0)
      candidates_.push_back({named, predict_us(request_, plan)});
    return tiled;
  } catch (const ArgumentError& too_large) {
    last_refused_ = tiled->config;
    last_refusal_ = too_large.what();
    return {};
  }
}

void Search::consider_split(const TiledGemm& tiled, int tiles_per_sm, int min_steps) {
  Config config = tiled.config;
  config.stages = request_.config.stages;
  // Where accuracy already needs several waves of slices, more slices fill the last one.
  const double wave = double(tiles_per_sm) * limits_.multiprocessors;
  const double filling = std::ceil(tiled.tiles() * config.split_k / wave) * wave / tiled.tiles();
  config.split_k = int(std::min<i64>({i64(filling), tiled.extents.k / config.tile.k / min_steps, max_slices}));
  if (config.reduction == Reduction::cluster) config.split_k = std::min(config.split_k, 8);
  if (may_split() && config.split_k > 1) consider(config);
}

std::vector<Explanation::Candidate> Search::ranked() && {
  if (candidates_.empty())
    raise<ArgumentError>("config (", describe(last_refused_), ") is impossible: ", last_refusal_);
  std::ranges::stable_sort(candidates_, {}, &Explanation::Candidate::predicted_us);
  return std::move(candidates_);
}

std::vector<Explanation::Candidate> ranked_candidates(const Request& request) {
  check_request(request);
  Search search(request);
  request.signature.conv ? propose_for_convolution(search) : propose_for_gemm(search);
  return std::move(search).ranked();
}

std::string describe(const Config& config) {
  const auto sides = [](const auto& shape) { return text(shape.m, 'x', shape.n, 'x', shape.k); };
  std::string words = text("tile ", sides(config.tile), ", cluster ", config.cluster.m, 'x', config.cluster.n, ", ",
                           name_of(config.schedule));
  if (config.stages != 0) words += text(", ", config.stages, " stages");
  if (config.warps != WarpCount{}) words += ", warps " + sides(config.warps);
  if (config.cores == Cores::simt) words += ", SIMT";
  if (config.instruction != TileShape{}) words += ", instruction " + sides(config.instruction);
  if (config.alignment != 0) words += text(", alignment ", config.alignment);
  if (config.addressing != Addressing::automatic) words += text(", ", name_of(config.addressing), " addressing");
  if (config.swizzle != 0) words += text(", swizzle ", config.swizzle);
  if (config.reduction == Reduction::stream_k) words += ", stream_k";
  if (config.split_k > 1)
    words += text(config.reduction == Reduction::serial    ? ", serial"
                  : config.reduction == Reduction::cluster ? ", cluster"
                                                           : ",",
                  " split_k ", config.split_k);
  return words;
}

}  // namespace estoc::detail
