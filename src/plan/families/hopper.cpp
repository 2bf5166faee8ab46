// The candidates of the Hopper family.
#include <estoc/launch/long_sums.hpp>

#include "plan/families/families.hpp"

namespace estoc::detail {
namespace {

// A plain product needs at most sixteen kernels for all its values of M.
std::span<const TileCandidate> hopper_gemm_tiles(const GemmTraits& traits) {
  using enum Schedule;
  constexpr std::size_t special = 2;  // leading tiles that a plain product with a light epilogue skips
  static constexpr TileCandidate tiles[] = {
      {{128, 192}, pingpong},
      {{16, 128}, cooperative},
      {{128, 256}, cooperative},
      {{128, 224}, cooperative, 0, true},
      {{128, 192}, cooperative, in_cluster | by_stream_k},
      {{128, 160}, pingpong},
      {{128, 128}, pingpong, in_parallel},
      {{96, 128}, pingpong},
      {{128, 64}, pingpong},
      {{192, 192}, cooperative, in_cluster, true, 6},
      {{192, 112}, cooperative, 0, false, 1},
      {{128, 144}, cooperative, 0, false, 3},
      {{128, 128}, cooperative, in_cluster, false, 4},
      {{128, 96}, cooperative, in_cluster, false, 4},
      {{256, 64}, cooperative, in_cluster, false, 1},
      {{192, 64}, cooperative, in_cluster, false, 2},
      {{160, 64}, cooperative, in_cluster, false, 2},
      {{128, 64}, cooperative, in_cluster, false, 4},
      {{96, 64}, cooperative, in_cluster, false, 2},
      {{64, 128}, cooperative},
      {{64, 112}, cooperative, 0, true},
      {{64, 96}, cooperative},
      {{64, 48}, cooperative},
      {{16, 64}, cooperative, in_cluster},
      {{64, 64}, cooperative, in_parallel | in_cluster},
  };
  // While one consumer promotes a stage, the other must keep the tensor cores busy, so there is no ping-pong.
  static constexpr TileCandidate promoted[] = {
      {{256, 128}, cooperative},
      {{128, 192}, cooperative, by_stream_k},
      {{128, 128}, cooperative, in_parallel | in_cluster},
      {{128, 112}, cooperative, in_cluster, true, 2},
      {{128, 96}, cooperative, 0, false, 4},
      {{128, 64}, cooperative, in_cluster},
      {{64, 128}, cooperative, in_parallel | in_cluster},
      {{64, 112}, cooperative, in_cluster, true, 2},
      {{64, 96}, cooperative, 0, false, 2},
      {{32, 64}, cooperative, in_cluster, false, 1},
      {{16, 64}, cooperative, in_cluster},
      {{64, 64}, cooperative, in_parallel | in_cluster},
  };
  if (needs_promotion(traits.a.type, traits.math) || traits.has_scales()) return promoted;
  return std::span(tiles).subspan(traits.d.light_epilogue && traits.is_plain() ? special : 0);
}

// For a narrow b, whose columns are the kernel's rows. Few rows of a take long stages, to keep the weights in flight.
std::vector<TileCandidate> hopper_mixed_tiles(const ProblemSignature& signature) {
  using enum Schedule;
  static constexpr TileCandidate plain[] = {
      {{8, 64, 256}, cooperative, in_cluster},
      {{8, 128, 256}, cooperative, in_cluster},
      {{16, 64, 256}, cooperative, in_cluster},
      {{16, 128, 256}, cooperative, in_cluster},
      {{32, 64, 256}, cooperative, in_cluster},
      {{32, 128, 256}, cooperative, in_cluster},
      {{32, 256, 256}, cooperative},
      {{48, 128, 256}, cooperative, in_cluster},
      {{64, 128, 256}, cooperative, in_cluster},
      {{64, 256, 128}, cooperative},
      {{96, 128, 128}, cooperative, in_cluster},
      {{128, 64, 128}, cooperative, in_cluster},
      {{128, 128, 128}, cooperative, in_cluster},
      {{128, 256, 128}, cooperative},
      {{160, 128, 128}, cooperative, in_cluster},
      {{192, 128, 128}, cooperative, in_cluster},
      {{224, 128, 64}, cooperative, in_cluster},
      {{256, 128, 64}, cooperative, by_stream_k},
      {{64, 64, 256}, cooperative, in_cluster | in_parallel},
  };
  // A consumer needs 64 rows of the gates, and 64 of the values.
  static constexpr TileCandidate gated[] = {
      {{8, 256, 128}, cooperative, in_cluster},
      {{16, 256, 128}, cooperative, in_cluster},
      {{32, 256, 256}, cooperative, in_cluster},
      {{128, 256, 128}, cooperative, in_cluster},
      {{128, 256, 64}, cooperative},
      {{64, 256, 128}, cooperative, in_cluster | in_parallel},
  };
  const GemmTraits& traits = signature.traits;
  const bool pairs_rows = traits.d.gated && traits.a.type == traits.input() && !traits.epilogue_in_reduce;
  const int bits = std::min(bits_in(traits.a.type), bits_in(traits.b.type));
  std::vector<TileCandidate> tiles;
  for (const TileCandidate& candidate : pairs_rows ? std::span<const TileCandidate>(gated) : plain) {
    const bool leaves_two_stages = candidate.tile.n * candidate.tile.k * bits / 8 > 32768;  // too few to hide latency
    const bool uses_mma_sync = candidate.tile.m == 8;  // which adds in another order than wgmma does
    if (!leaves_two_stages && !(uses_mma_sync && signature.batch_invariant)) tiles.push_back(candidate);
  }
  return tiles;
}

// A layer of a network has few sizes of image, so here more tiles are worth their kernels.
std::span<const TileCandidate> hopper_conv_tiles(ConvPass pass) {
  using enum Schedule;
  static constexpr TileCandidate pixels_along_m[] = {
      {{256, 64, reused_taps}, pingpong},
      {{128, 64, reused_taps}, pingpong},
      {{128, 128, reused_taps}, pingpong},
      {{128, 256}, cooperative, by_stream_k | in_cluster},
      {{192, 128}, pingpong},
      {{128, 160}, pingpong},
      {{128, 128}, pingpong, in_parallel},
      {{128, 128}, cooperative, in_cluster},
      {{256, 64}, pingpong},
      {{256, 16}, pingpong},
      {{64, 128}, cooperative},
      {{64, 64}, cooperative, in_parallel | in_cluster},
  };
  static constexpr TileCandidate pixels_along_k[] = {
      {{128, 256}, cooperative, in_parallel | by_stream_k},
      {{128, 192}, cooperative, in_parallel},
      {{128, 128}, cooperative, in_parallel | in_cluster},
      {{64, 256}, cooperative, in_parallel | in_cluster},
      {{64, 192}, cooperative, in_parallel},
      {{64, 128}, cooperative, in_parallel},
      {{64, 64}, cooperative, in_parallel | in_cluster},
  };
  if (pass == ConvPass::wgrad) return pixels_along_k;
  return pixels_along_m;
}

// For a group whose channels would leave much of those tiles empty.
std::vector<TileCandidate> narrow_conv_tiles(const ProblemSignature& signature) {
  using enum Schedule;
  if (!signature.conv) return {};
  const ConvShape shape = HopperRules::merged_shape(signature.traits, signature.conv->shape);
  if (shape.pass == ConvPass::wgrad) {
    if (shape.channels > 32) return {};
    return {{{128, reused_taps * 32}, cooperative, in_parallel}, {{64, reused_taps * 32}, cooperative, in_parallel}};
  }
  const int n = int(round_up<i64>(std::min<i64>(shape.result_channels(), 128), 16)), m = n < 96 ? 256 : 192;
  if (n == 0 || n % 64 == 0) return {};
  return {{{m, n, reused_taps}, pingpong}, {{128, n, reused_taps}, pingpong}, {{m, n}, pingpong}, {{128, n}, pingpong}};
}

// An MN-major tf32 operand must become the kernel's A. A tile of few rows is swapped anyway.
bool transposes_hopper_tile(const GemmTraits& traits, TileShape tile) {
  if (traits.is_mixed()) return traits.a.type != traits.input();
  const bool mn_major_a = traits.a.major == arch::Major::mn, mn_major_b = traits.b.major == arch::Major::mn;
  if (traits.math == Math::tf32 && !traits.conv.exists && (mn_major_a || mn_major_b))
    return (mn_major_b && !traits.repacks_smaller_b) == (tile.m % 64 == 0);
  return suits_transposed_tile(traits);
}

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
    fill(config.tile.n, traits.d.gated && traits.is_mixed() && traits.b.type != traits.input() ? 256 : 128);
    if (config.schedule == Schedule::automatic) config.schedule = Schedule::cooperative;
  }
  // Slices are whole stages.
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

void consider_stream_k(Search& search, Config config, const TiledGemm& tiled) {
  if (!search.may_split_in_kernel() || config.reduction != Reduction::automatic) return;
  config.reduction = Reduction::stream_k;
  if (HopperRules::partition(tiled, search.limits()).partial_tiles() != 0) search.consider(config);
}

// Two blocks can multicast the loads of a large tile. A group's rows seldom fill both.
void consider_multicast(Search& search, Config config, const TileCandidate& candidate) {
  const ProblemSignature& signature = search.signature();
  if (signature.conv || config.cluster != ClusterShape{} || !is_large_tile(config.tile)) return;
  if (candidate.most_along_m != 0 && candidate.tile.m % 128 != 0) return;  // it gains nothing, and can lose
  for (const ClusterShape pair : {ClusterShape{2, 1}, ClusterShape{1, 2}}) {
    config.cluster = pair;
    if (pair.m == 2 && signature.traits.b.packing.exists) continue;          // quantized weights are not multicast
    if (pair.n == 2 && signature.traits.a.gathered != Axis::none) continue;  // nor is what threads copy
    const bool useful = pair.m == 1 ? signature.extents.n > config.tile.n
                                    : signature.extents.m > config.tile.m && signature.traits.ragged != Ragged::m;
    const std::optional<TiledGemm> tiled = useful ? search.consider(config) : std::nullopt;
    if (tiled && (candidate.splits & by_stream_k) != 0) consider_stream_k(search, config, *tiled);
  }
}

// Only while all blocks are resident, since blocks that had to share SMs would do so unevenly.
void consider_cluster_splits(Search& search, Config config, const TiledGemm& tiled) {
  if (!search.may_split_in_kernel() ||
      (config.reduction != Reduction::automatic && config.reduction != Reduction::cluster))
    return;
  config.reduction = Reduction::cluster;
  constexpr int min_steps = 4;
  const i64 steps = tiled.extents.k / tiled.traits.inputs_in(128);
  const i64 most = std::min<i64>({has_own_reduce_buffer(config.tile) && !tiled.traits.is_mixed() ? 4 : 8,
                                  steps / min_steps, search.limits().multiprocessors});
  for (config.split_k = 2; config.split_k <= most; ++config.split_k)
    if (config.split_k * tiled.tiles() <= search.limits().resident_blocks(config.split_k)) search.consider(config);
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
  const std::optional<ConvPass> pass = signature.conv ? signature.conv->shape.pass : signature.pointwise;
  const bool is_mixed = signature.traits.is_mixed();
  std::vector<TileCandidate> candidates = is_mixed ? hopper_mixed_tiles(signature) : narrow_conv_tiles(signature);
  if (!is_mixed)
    std::ranges::copy(pass ? hopper_conv_tiles(*pass) : hopper_gemm_tiles(signature.traits),
                      std::back_inserter(candidates));
  for (const TileCandidate& candidate : candidates) {
    const bool reuses_taps = !is_mixed && candidate.tile.k != 0;
    if (reuses_taps && given.tile.k == 0 && !can_reuse_taps(signature)) continue;
    Config with_k = given;
    const bool pairs_columns = signature.traits.d.gated && signature.traits.b.type == signature.traits.input();
    if (is_mixed && !pairs_columns && given.tile == TileShape{.k = given.tile.k}) fill(with_k.tile.k, candidate.tile.k);
    if (signature.conv) fill(with_k.tile.k, HopperRules::tile_k(signature.traits, signature.conv->shape, reuses_taps));
    const std::optional<Config> config =
        search.config_with(with_k, candidate, transposes_hopper_tile(signature.traits, candidate.tile));
    if (!config) continue;
    consider_multicast(search, *config, candidate);
    const std::optional<TiledGemm> tiled = search.consider(*config);
    if (!tiled) continue;
    if ((candidate.splits & by_stream_k) != 0) consider_stream_k(search, *config, *tiled);
    // Mixed inputs have little work for each block, so a second kernel pays only where clusters leave most SMs idle.
    const bool fills_gpu = is_mixed && 32 * tiled->tiles() > search.limits().multiprocessors;
    if ((candidate.splits & in_parallel) != 0 && !fills_gpu) search.consider_split(*tiled, 1, 4);
    if ((candidate.splits & in_cluster) != 0) consider_cluster_splits(search, *config, *tiled);
  }
}

}  // namespace estoc::detail
