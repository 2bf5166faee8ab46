#include "plan/families/hopper_tiles.hpp"

#include "plan/families/families.hpp"

namespace estoc::detail {
namespace {

// With the tailored tiles, a plain product should need at most sixteen kernels for all its values of M.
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
      {{64, 128}, cooperative},
      {{64, 112}, cooperative, 0, true},
      {{64, 96}, cooperative},
      {{64, 48}, cooperative},
      {{16, 64}, cooperative, in_cluster},
      {{64, 64}, cooperative, in_parallel | in_cluster},
  };
  // While one consumer promotes a stage, the other must keep the tensor cores busy, so there is no ping-pong.
  static constexpr TileCandidate promoted[] = {
      {{128, 256}, cooperative},
      {{128, 192}, cooperative, by_stream_k},
      {{128, 128}, cooperative, in_parallel | in_cluster},
      {{128, 64}, cooperative, in_cluster},
      {{64, 128}, cooperative, in_parallel | in_cluster},
      {{16, 64}, cooperative, in_cluster},
      {{64, 64}, cooperative, in_parallel | in_cluster},
  };
  if (is_promoted(traits)) return promoted;
  return std::span(tiles).subspan(traits.d.light_epilogue && traits.is_plain() ? special : 0);
}

// Over many waves L2 cannot feed tiles of 128 x 128, if they multiply sparse FP8 or lie in a triangle.
std::vector<TileCandidate> without_square_tile(std::span<const TileCandidate> all, double waves) {
  std::vector<TileCandidate> tiles(all.begin(), all.end());
  if (waves > 3)
    std::erase_if(tiles, [](const TileCandidate& each) { return each.tile.m == 128 && each.tile.n == 128; });
  return tiles;
}

// Each makes up a square, alone or with one other.
std::vector<TileCandidate> hopper_symmetric_tiles(const ProblemSignature& signature, int multiprocessors) {
  using enum Schedule;
  static constexpr TileCandidate tiles[] = {
      {{128, 256}, cooperative, in_parallel | by_stream_k},
      {{192, 192}, cooperative, in_parallel | in_cluster | by_stream_k},
      {{128, 128}, pingpong, in_parallel},
      {{128, 128}, cooperative, in_cluster | by_stream_k},
      {{64, 128}, cooperative},
      {{64, 64}, cooperative, in_parallel | in_cluster},
  };
  const double side = std::ceil(double(signature.extents.m) / 128);
  return without_square_tile(tiles, side * (side + 1) / 2 / multiprocessors);
}

// For shapes that those suit badly, such as a result that is a few tiles high. A layer has few kernels left for these,
// so those that split K do nothing else.
std::vector<TileCandidate> hopper_tailored_tiles(const ProblemSignature& signature, int multiprocessors) {
  using enum Schedule;
  struct Tailored {
    int most_along_m;
    TileCandidate candidate;
  };
  static constexpr Tailored plain[] = {
      {3, {{128, 144}, cooperative}},
      {4, {{128, 128}, cooperative, in_cluster | never_whole}},
      {4, {{128, 96}, cooperative}},
      {1, {{128, 96}, cooperative, in_small_cluster | never_whole}},
      {1, {{256, 64}, cooperative, in_small_cluster | never_whole}},
      {1, {{192, 112}, cooperative}},
      {1, {{192, 64}, cooperative, in_small_cluster | never_whole}},
      {1, {{160, 64}, cooperative, in_small_cluster}},
      {2, {{128, 64}, cooperative, in_cluster | never_whole}},
      {1, {{96, 64}, cooperative}},
  };
  static constexpr Tailored promoted[] = {
      {2, {{128, 112}, cooperative, in_cluster, true}}, {4, {{128, 96}, cooperative}},
      {2, {{64, 112}, cooperative, in_cluster, true}},  {2, {{64, 96}, cooperative}},
      {1, {{32, 64}, cooperative, in_cluster}},
  };
  const GemmTraits& traits = signature.traits;
  std::vector<TileCandidate> tiles;
  if (traits.is_grouped_or_listed() || traits.symmetric) return tiles;
  for (const auto& [most_along_m, candidate] : is_promoted(traits) ? std::span<const Tailored>(promoted) : plain) {
    const i64 rows = transposes_hopper_tile(traits, candidate.tile) ? signature.extents.n : signature.extents.m;
    if (rows > i64(most_along_m) * candidate.tile.m) continue;
    tiles.push_back(candidate);
    tiles.back().is_tailored = true;
  }
  const auto add = [&](TileShape tile, Schedule schedule, unsigned splits = 0, bool only_if_it_fits = false) {
    tiles.push_back({tile, schedule, splits, only_if_it_fits, true});
  };
  const auto& [m, n, k, batches] = signature.extents;
  if (traits.a.major == arch::Major::mn && m <= 6 * 192) add({192, 192}, cooperative, in_cluster, true);
  if (is_promoted(traits)) return tiles;
  if (traits.a.major == arch::Major::mn && m * n <= 512 * 512) add({64, 128}, cooperative, in_parallel | never_whole);
  // With so little to multiply, a tile's time is that of its epilogue.
  if (batches.total() > 1 && m <= 64) add({64, 64}, pingpong);
  // With a short K, every tile reads the same few cache lines of B, and blocks queue for them.
  if (k * traits.input_bytes() <= 64 && n <= 32)
    tiles.push_back({.tile = {256, 32}, .schedule = cooperative, .is_tailored = true, .multicasts_b = true});
  // One wave of these, where the usual tiles would need a further one for a few.
  const auto fits_one_wave = [&](int rows) {
    return double(batches.total()) * double(ceil_div<i64>(m, rows)) * double(ceil_div<i64>(n, 256)) <= multiprocessors;
  };
  if (traits.d.light_epilogue && m > 1024 && !fits_one_wave(160) && fits_one_wave(168)) add({168, 256}, cooperative);
  return tiles;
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

// The same for a sparse b, with K counted for 16-bit values. Its multiplies take half the time, so a tile must be
// larger than a dense one to hide its loads.
std::vector<TileCandidate> hopper_sparse_tiles(const ProblemSignature& signature, int multiprocessors) {
  using enum Schedule;
  const GemmTraits& traits = signature.traits;
  static constexpr TileCandidate plain[] = {
      {{16, 64, 256}, cooperative, in_cluster},
      {{16, 128, 128}, cooperative, in_cluster},
      {{32, 128, 128}, cooperative, in_cluster},
      {{64, 128, 128}, cooperative, in_cluster},
      {{128, 128, 128}, cooperative, in_cluster},
      {{128, 256, 64}, cooperative, in_cluster},
      {{192, 256, 64}, cooperative},
      {{256, 128, 64}, cooperative, in_cluster},
      {{64, 64, 128}, cooperative, in_cluster | in_parallel},
      {{64, 256, 128}, cooperative, in_cluster | in_parallel},
  };
  // A promotion costs the same after a longer stage, whose 128 kept values are as many as a dense stage has.
  static constexpr TileCandidate promoted[] = {
      {{16, 64, 256}, cooperative, in_cluster},
      {{16, 128, 256}, cooperative, in_cluster},
      {{32, 128, 256}, cooperative, in_cluster},
      {{64, 128, 256}, cooperative, in_cluster},
      {{128, 128, 256}, cooperative, in_cluster},
      {{160, 128, 256}, cooperative},
      {{176, 128, 256}, cooperative},
      {{192, 128, 256}, cooperative},
      {{128, 256, 256}, cooperative},
      {{64, 64, 256}, cooperative, in_cluster | in_parallel},
      {{64, 256, 256}, cooperative, in_cluster | in_parallel},
  };
  const auto& [m, n, k, batches] = signature.extents;
  if (is_promoted(traits))
    return without_square_tile(promoted, std::ceil(double(m) / 128) * std::ceil(double(n) / 128) / multiprocessors);
  std::vector<TileCandidate> tiles(std::begin(plain), std::end(plain));
  for (TileCandidate& candidate : tiles) candidate.tile.k = std::min(traits.inputs_in(2 * candidate.tile.k), 256);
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

}  // namespace

bool is_promoted(const GemmTraits& traits) {
  return needs_promotion(traits.a.type, traits.math) || traits.has_scales();
}

// An MN-major tf32 operand must become the kernel's A. A tile of few rows is swapped anyway.
bool transposes_hopper_tile(const GemmTraits& traits, TileShape tile) {
  if (traits.is_mixed() || traits.is_sparse()) return traits.a.type != traits.input();
  const bool mn_major_a = traits.a.major == arch::Major::mn, mn_major_b = traits.b.major == arch::Major::mn;
  if (traits.math == Math::tf32 && !traits.conv.exists && (mn_major_a || mn_major_b))
    return (mn_major_b && !traits.repacks_smaller_b) == (tile.m % 64 == 0);
  return suits_transposed_tile(traits);
}

std::vector<TileCandidate> hopper_tiles(const ProblemSignature& signature, int multiprocessors) {
  const std::optional<ConvPass> pass = signature.conv ? signature.conv->shape.pass : signature.pointwise;
  if (signature.traits.is_sparse()) return hopper_sparse_tiles(signature, multiprocessors);
  if (signature.traits.is_mixed()) return hopper_mixed_tiles(signature);
  if (signature.traits.symmetric && !is_promoted(signature.traits))
    return hopper_symmetric_tiles(signature, multiprocessors);
  std::vector<TileCandidate> candidates =
      pass ? narrow_conv_tiles(signature) : hopper_tailored_tiles(signature, multiprocessors);
  std::ranges::copy(pass ? hopper_conv_tiles(*pass) : hopper_gemm_tiles(signature.traits),
                    std::back_inserter(candidates));
  return candidates;
}

}  // namespace estoc::detail
