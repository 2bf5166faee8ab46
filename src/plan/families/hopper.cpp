// The candidates of the Hopper family: its tiles, with their clusters and splits of K.
#include <estoc/launch/long_sums.hpp>

#include "plan/families/families.hpp"
#include "plan/families/hopper_tiles.hpp"

namespace estoc::detail {
namespace {

bool can_reuse_taps(const ProblemSignature& signature) {
  return signature.conv &&
         HopperRules::can_reuse_taps(HopperRules::merged_shape(signature.traits, signature.conv->shape));
}

// For `batch_invariant`, fixes all that decides the order of a sum. Tap reuse has an order of its own, and pays where
// the channels of a tap fill most of one stage.
Config with_fixed_hopper_order(const ProblemSignature& signature, Config config) {
  fill(config.split_k, 1);
  if (signature.sinks.reduce() && !signature.conv) {  // a partial result covers a tile's columns
    const GemmTraits& traits = signature.traits;
    fill(config.tile.m, 128);
    fill(config.tile.n,
         traits.d.gated && (traits.is_sparse() || (traits.is_mixed() && traits.b.type != traits.input())) ? 256 : 128);
    if (config.schedule == Schedule::automatic) config.schedule = Schedule::cooperative;
  }
  // Slices, and what is promoted at once, are whole stages.
  if (signature.traits.is_sparse()) fill(config.tile.k, signature.traits.inputs_in(128));
  if (signature.traits.is_mixed() && (config.split_k > 1 || signature.extents.k > longest_whole_k))
    fill(config.tile.k, packed_k);
  if (!signature.conv) return config;
  const ConvShape& shape = signature.conv->shape;
  const int tma_row = signature.traits.inputs_in(128);
  const i64 channels = shape.tap_channels() * HopperRules::groups_to_merge(signature.traits, shape);
  const bool reuses = config.tile == TileShape{} && config.stages == 0 && can_reuse_taps(signature) &&
                      channels > tma_row / 4 && channels <= tma_row;
  fill(config.tile.k, HopperRules::tile_k(signature.traits, shape, reuses));
  return config;
}

// That holds all of K, or else a whole one.
int shortest_stage(const ProblemSignature& signature) {
  const i64 bytes = signature.extents.k * signature.traits.input_bytes();
  return signature.traits.inputs_in(bytes <= 32 ? 32 : bytes <= 64 ? 64 : 128);
}

// After a short main loop, buffers for a whole tile of results are worth more than a stage. 0 leaves the stages open.
int stages_beside_buffered_tile(Search& search, Config config) {
  constexpr int most_steps = 24, least_stages = 3;
  if (search.signature().conv || search.signature().extents.k > most_steps * search.signature().traits.inputs_in(128))
    return 0;
  const std::optional<TiledGemm> tiled = search.accepted(config);
  if (!tiled) return 0;
  KernelSpec spec = kernel_spec(tiled->traits, tiled->config);
  if (hopper_layout(spec).subtile.buffers_tile || --spec.stages < least_stages) return 0;
  return hopper_layout(spec).subtile.buffers_tile ? spec.stages : 0;
}

void consider_stream_k(Search& search, Config config, const TiledGemm& tiled) {
  if (!search.may_split_in_kernel() || config.reduction != Reduction::automatic) return;
  // Units differ in how they split K. So the result is exactly symmetric only if the diagonal has square ones.
  if (search.signature().traits.symmetric && !(tiled.traits.symmetric && tiled.unit_rows() == tiled.unit_columns()))
    return;
  config.reduction = Reduction::stream_k;
  if (HopperRules::partition(tiled, search.limits()).partial_tiles() != 0) search.consider(config);
}

// A group's last pair of tiles is often half empty, which only long groups of a promoted product make up for.
bool has_rows_for_two(const ProblemSignature& signature, int tile_m) {
  if (signature.traits.ragged != Ragged::m) return signature.extents.m > tile_m;
  return signature.traits.has_scales() && signature.extents.m / 16 >= signature.extents.batches.total() * tile_m;
}

// Two blocks can multicast the loads of a large tile.
void consider_multicast(Search& search, Config config, const TileCandidate& candidate) {
  const ProblemSignature& signature = search.signature();
  if (signature.conv || config.cluster != ClusterShape{} || !(is_large_tile(config.tile) || candidate.multicasts_b))
    return;
  for (const ClusterShape pair : {ClusterShape{2, 1}, ClusterShape{1, 2}}) {
    config.cluster = pair;
    if (pair.m == 2 && signature.traits.b.packing.exists) continue;          // quantized weights are not multicast
    if (pair.n == 2 && signature.traits.a.gathered != Axis::none) continue;  // nor is what threads copy
    if (candidate.is_tailored &&
        (pair.n == 2 || (candidate.tile.m != 128 && candidate.tile.n != 256 && !candidate.multicasts_b)))
      continue;  // which would lose
    const bool useful = pair.m == 1 ? signature.extents.n > config.tile.n : has_rows_for_two(signature, config.tile.m);
    const std::optional<TiledGemm> tiled = useful ? search.consider(config) : std::nullopt;
    if (tiled && (candidate.splits & by_stream_k) != 0) consider_stream_k(search, config, *tiled);
  }
}

// Only while all blocks are resident, since blocks that had to share SMs would do so unevenly.
void consider_cluster_splits(Search& search, Config config, const TiledGemm& tiled, const TileCandidate& candidate) {
  if (!search.may_split_in_kernel() ||
      (config.reduction != Reduction::automatic && config.reduction != Reduction::cluster))
    return;
  config.reduction = Reduction::cluster;
  constexpr int min_steps = 4;
  // Each block adds the others' slices to its own, so more than two would make a result differ from its transpose.
  const int most_slices = search.signature().traits.symmetric ? 2 : (candidate.splits & in_cluster) != 0 ? 8 : 3;
  // A tailored tile earns its kernel only where it fills the GPU.
  const double least_blocks = candidate.is_tailored ? 0.8 * search.limits().multiprocessors : 0;
  const i64 steps = tiled.extents.k / tiled.traits.inputs_in(128);
  const i64 most = std::min<i64>(
      {has_own_reduce_buffer(config.tile) && !tiled.traits.is_mixed() && !tiled.traits.is_sparse() ? 4 : 8, most_slices,
       steps / min_steps, search.limits().multiprocessors});
  for (config.split_k = 2; config.split_k <= most; ++config.split_k)
    if (const double blocks = config.split_k * tiled.tiles();
        blocks >= least_blocks && blocks <= search.limits().resident_blocks(config.split_k))
      search.consider(config);
}

}  // namespace

bool suits_hopper(const Request& request) {
  const auto& [signature, given, hardware] = request;
  const GemmTraits& traits = signature.traits;
  if (given.schedule != Schedule::automatic) return family_of(given.schedule) == Family::hopper;
  const bool has_no_tensor_map = signature.extents.k == 0 && traits.ragged == Ragged::m;
  const bool splits_floats_in_groups = traits.math == Math::tf32x3 && traits.ragged == Ragged::k;
  return hardware.has_wgmma() && HopperRules::takes_inputs(traits) && !has_no_tensor_map && !splits_floats_in_groups &&
         !asks_for_multistage(given);
}

void propose_hopper(Search& search) {
  const ProblemSignature& signature = search.signature();
  const Config given =
      signature.batch_invariant ? with_fixed_hopper_order(signature, search.request().config) : search.request().config;
  const bool is_mixed = signature.traits.is_mixed(), has_own_k = is_mixed || signature.traits.is_sparse();
  for (const TileCandidate& candidate : hopper_tiles(signature, search.limits().multiprocessors)) {
    const bool reuses_taps = !has_own_k && candidate.tile.k != 0;
    if (reuses_taps && given.tile.k == 0 && !can_reuse_taps(signature)) continue;
    Config with_k = given;
    const bool pairs_columns =
        is_mixed && signature.traits.d.gated && signature.traits.b.type == signature.traits.input();
    if (has_own_k && !pairs_columns && given.tile == TileShape{.k = given.tile.k})
      fill(with_k.tile.k, candidate.tile.k);
    if (signature.conv) fill(with_k.tile.k, HopperRules::tile_k(signature.traits, signature.conv->shape, reuses_taps));
    if (HopperRules::allows_short_stages(signature.traits)) fill(with_k.tile.k, shortest_stage(signature));
    std::optional<Config> config =
        search.config_with(with_k, candidate, transposes_hopper_tile(signature.traits, candidate.tile));
    if (!config) continue;
    if (config->stages == 0 && is_promoted(signature.traits))
      config->stages = stages_beside_buffered_tile(search, *config);
    const bool is_whole = (candidate.splits & never_whole) == 0;
    if (is_whole) consider_multicast(search, *config, candidate);
    const std::optional<TiledGemm> tiled = is_whole ? search.consider(*config) : search.accepted(*config);
    if (!tiled) continue;
    if ((candidate.splits & by_stream_k) != 0) consider_stream_k(search, *config, *tiled);
    // Mixed inputs have little work for each block, so a second kernel pays only where clusters leave most SMs idle.
    const bool fills_gpu = is_mixed && 32 * tiled->tiles() > search.limits().multiprocessors;
    if ((candidate.splits & in_parallel) != 0 && !fills_gpu) search.consider_split(*tiled, 1, 4);
    if ((candidate.splits & (in_cluster | in_small_cluster)) != 0)
      consider_cluster_splits(search, *config, *tiled, candidate);
  }
}

}  // namespace estoc::detail
