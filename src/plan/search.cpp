#include "plan/search.hpp"

#include <estoc/op/depthwise_launch.hpp>

#include "plan/cost_model.hpp"
#include "plan/invariance.hpp"
#include "plan/long_sums.hpp"
#include "plan/repertoire.hpp"

namespace estoc::detail {
namespace {

constexpr int most_slices = 1024;

bool is_plain(Variant variant) { return variant.ragged == Ragged::none && !variant.listed; }

int cluster_blocks(const Config& config) {
  return config.reduction == Reduction::cluster ? config.split_k : config.cluster.m * config.cluster.n;
}

bool fits(i64 extent, int side) { return round_up<i64>(extent, side) - extent <= extent / 25; }

// Completes the caller's config in every way that the repertoire suggests, and keeps those that can be built.
class Search {
 public:
  explicit Search(const Request& request) : asked_(request), request_(request), tiled_(request) {}

  void try_tiles(std::span<const Shape> shapes) {
    if (asked_.batch_invariant) request_ = with_fixed_order(asked_, shapes.back().schedule != Schedule::multistage);
    for (const Shape& shape : shapes) {
      const bool mirror = mirrors(shape);
      // A tile across several blocks of B's scales has no registers left for them.
      if (request_.wanted.variant.scales_b.exists() && shape.tile.n > scale_block) continue;
      if (request_.wanted.variant.scales_b.width == 1 && shape.tile.m * shape.tile.n > 128 * 128) continue;
      if (shape.only_if_it_fits && !fits(mirror ? request_.m : request_.n, shape.tile.n)) continue;
      Config config = given_;
      fill(config.tile.m, mirror ? shape.tile.n : shape.tile.m);
      fill(config.tile.n, mirror ? shape.tile.m : shape.tile.n);
      fill(config.tile.k, shape.tile.k * request_.wanted.inputs.in_bytes(128));
      if (config.schedule == Schedule::automatic) config.schedule = shape.schedule;
      const bool multistage = shape.schedule == Schedule::multistage;
      // Wide elements can also be copied one at a time, which is slower but spares any repacking.
      if (multistage && given_.alignment == 0 && request_.wanted.inputs.bytes() >= 4 &&
          (would_repack(config) || turns_as_it_copies(config))) {
        Config by_elements = config;
        by_elements.alignment = 1;
        if (consider(by_elements) && (shape.splits & in_parallel) != 0) consider_split(2, 4);
      }
      consider_pairs(config, shape);
      if (!consider(config)) continue;
      if ((shape.splits & in_stream) != 0) consider_stream_k(config);
      if ((shape.splits & in_parallel) != 0)
        consider_split(multistage && !(request_.conv && geometry_of(last_).threads > 128) ? 2 : 1, 4);
      if ((shape.splits & in_cluster) != 0) consider_cluster_splits(config);
    }
  }

  // With the alignment of either operand.
  void try_small_tiles() {
    const Inputs in = request_.wanted.inputs;
    for (const auto& [tile, warps] : small_shapes) {
      if (tile.m > std::max<i64>(2 * request_.m, 32) || tile.n > std::max<i64>(2 * request_.n, 32)) continue;
      Config config{.tile = tile, .schedule = Schedule::multistage, .split_k = 1, .warps = warps};
      config.tile.k = in.in_bytes(64);
      config.stages = request_.k <= 2 * config.tile.k ? 2 : 3;
      config.alignment = std::max(request_.forms.a.whole_alignment, request_.forms.b.whole_alignment);
      consider(config);
      config.alignment = std::min(request_.forms.a.whole_alignment, request_.forms.b.whole_alignment);
      if (would_repack(config)) config.alignment = 1;
      consider(config);
    }
  }

  void try_gemv(bool may_split) {
    Config config = given_;
    config.schedule = Schedule::gemv;
    const bool streams_a = given_.tile.m != 0 ? given_.tile.m != 1 : request_.m > request_.n;
    fill(streams_a ? config.tile.n : config.tile.m, 1);
    const bool along_k = (streams_a ? request_.wanted.a_major() : request_.wanted.b_major()) == arch::Major::k;
    const int side = along_k ? config.tile.k : streams_a ? config.tile.m : config.tile.n;
    const int alignment = gemv_alignment(request_.forms, streams_a);
    fill(config.alignment, side > 0 ? power_of_two_in(side, alignment) : alignment);
    // Across K, fewer threads share each slice's sums, and so a block reads longer runs.
    if (consider(config) && may_split) consider_split(along_k ? 8 : 128, along_k ? 256 : 64);
  }

  void try_depthwise(const ConvShape& shape) {
    for (const TileShape patch : depthwise_patches(shape)) {
      Config config = given_;
      config.schedule = Schedule::depthwise;
      fill(config.tile.m, patch.m);
      fill(config.tile.n, patch.n);
      if (!consider(config)) continue;
      if (shape.pass != ConvPass::wgrad || given_.split_k != 0) return;
      constexpr i64 blocks_each = 3;  // that a multiprocessor's registers hold
      const i64 slices =
          DepthwiseGrid(shape, geometry_of(last_)).slices(blocks_each * request_.hardware.multiprocessors);
      config.split_k = int(std::min<i64>(slices, most_slices));
      candidates_.clear();
      consider(config);
      return;
    }
  }

  [[nodiscard]] bool found_any() const { return !candidates_.empty(); }

  std::vector<Explanation::Candidate> ranked() && {
    if (candidates_.empty()) raise<ArgumentError>("config (", describe(last_.config), ") is impossible: ", refused_);
    std::ranges::stable_sort(candidates_, {}, &Explanation::Candidate::predicted_us);
    return std::move(candidates_);
  }

 private:
  // Whether the kernel had better compute the transposed product, with this tile.
  [[nodiscard]] bool mirrors(const Shape& shape) const {
    KernelSpec spec = request_.wanted;
    spec.config = {.tile = shape.tile, .schedule = shape.schedule};
    if (spec.uses_wgmma() && spec.inputs.math == Math::tf32 && !request_.conv) {
      const bool turns_b = spec.b_major() == arch::Major::mn, turns_a = spec.a_major() == arch::Major::mn;
      // A tile of few rows is transposed anyway.
      if (turns_a || turns_b) return turns_b == (shape.tile.m % 64 == 0);
    }
    return spec.d == Layout::column_major && !spec.variant.gated && !request_.conv;
  }

  // SIMT cores want K slowest, and a convolution's image is not repacked for that.
  [[nodiscard]] bool turns_as_it_copies(const Config& config) const {
    return request_.conv && request_.wanted.a_major() == arch::Major::k && uses_simt(request_.spec_for(config));
  }

  [[nodiscard]] bool would_repack(const Config& config) const {
    const Repacking repacks = repacking_for(kernel_for(request_.spec_for(config)), request_.forms);
    return repacks.a || repacks.b;
  }

  [[nodiscard]] double tiles() const { return tile_count(tiled_.batches, tiled_.m, tiled_.n, last_.config.tile); }

  // With as many slices as a long K needs. Only a parallel reduction adds integers in 64 bits.
  [[nodiscard]] KernelSpec with_enough_slices(Config config) const {
    const KernelSpec spec = request_.spec_for(config);
    if ((request_.k <= longest_whole_k && !request_.conv) || request_.wanted.variant.listed ||
        spec.config.schedule == Schedule::depthwise ||
        refusal(kernel_for(spec), request_.hardware.shared_bytes) != nullptr)
      return spec;
    if (request_.conv && refusal(spec, *request_.conv, request_.forms) != nullptr) return spec;
    const i64 k = request_.as_tiled_by(spec).k, longest = longest_slice(asked_, k), depth = spec.config.tile.k;
    if (longest == 0) return spec;
    const bool wraps = would_wrap(asked_);
    const i64 slices = std::min<i64>(slices_no_longer_than(longest, k, depth), wraps ? max_gpu_extent : most_slices);
    if (slices <= spec.config.split_k && (!wraps || spec.config.reduction == Reduction::parallel)) return spec;
    config.split_k = int(std::max<i64>(slices, spec.config.split_k));
    config.reduction = Reduction::parallel;
    return request_.spec_for(config);
  }

  bool consider(const Config& config) {
    last_ = with_enough_slices(config);
    KernelSpec kernel = kernel_for(last_);
    // A kind of reduction that the kernel lacks is refused even unsplit.
    kernel.config.reduction = last_.config.reduction;
    if (kernel.config.reduction == Reduction::stream_k) kernel.config.split_k = last_.config.split_k;
    refused_ = refusal(kernel, request_.hardware.shared_bytes);
    if (refused_ == nullptr && request_.conv) refused_ = refusal(last_, *request_.conv, request_.forms);
    if (refused_ == nullptr && cluster_blocks(last_.config) > request_.hardware.largest_cluster)
      refused_ = "its cluster has more blocks than this CUDA context can run together; leave it to the planner";
    if (refused_ != nullptr) return false;
    if (request_.conv) tiled_ = request_.as_tiled_by(last_);
    const Geometry g = geometry_of(kernel);
    // With loads of a matrix beside more sums than this, a kernel is slow to compile, and the largest spill registers.
    if (request_.source_bytes != 0 && !g.promoted && g.accumulators > (g.pingpong ? 192 : 128) && given_.tile.m == 0 &&
        given_.tile.n == 0)
      return false;
    // So does a strided dgrad with more than a light epilogue.
    if (g.conv.stride_phases && !kernel.light_epilogue && g.accumulators >= 192 && given_.tile.m == 0 &&
        given_.tile.n == 0)
      return false;
    if (asked_.wanted.config == Config{} && g.schedule != Schedule::depthwise && tiles() > max_gpu_extent) return false;
    KernelSpec spec = last_;
    spec.config.stages = g.stages;
    if (g.schedule == Schedule::multistage) {
      spec.config.cores = g.warps.simt ? Cores::simt : Cores::tensor;
      if (!g.warps.simt) spec.config.instruction = g.warps.instruction;
    }
    if (std::ranges::count(candidates_, spec.config, &Explanation::Candidate::config) == 0)
      candidates_.push_back({spec.config, predict_us(tiled_, spec)});
    return true;
  }

  // The last config again, in slices of at least `fewest_steps`. They are worth their workspace only while they put
  // idle multiprocessors to work, each of which has room for `tiles_each`.
  void consider_split(int tiles_each, int fewest_steps) {
    Config config = last_.config;
    config.stages = given_.stages;
    const double filling = double(tiles_each) * request_.hardware.multiprocessors / tiles();
    config.split_k = int(std::min<i64>({i64(filling), tiled_.k / config.tile.k / fewest_steps, most_slices}));
    if (config.reduction == Reduction::cluster) config.split_k = std::min(config.split_k, 8);
    if (may_split() && config.split_k > 1) consider(config);
  }

  // Two blocks can share the loads of a large tile. A group's rows seldom fill both.
  void consider_pairs(Config config, const Shape& shape) {
    if (shape.schedule == Schedule::multistage || request_.conv || given_.cluster != ClusterShape{} ||
        !is_large(config.tile))
      return;
    for (const ClusterShape pair : {ClusterShape{2, 1}, ClusterShape{1, 2}}) {
      config.cluster = pair;
      const bool useful = pair.m == 1 ? request_.n > config.tile.n
                                      : request_.m > config.tile.m && request_.wanted.variant.ragged != Ragged::m;
      if (useful && consider(config) && (shape.splits & in_stream) != 0) consider_stream_k(config);
    }
  }

  void consider_stream_k(Config config) {
    if (!may_split() || given_.reduction != Reduction::automatic) return;
    const int multiprocessors = request_.hardware.multiprocessors;
    if (stream_k_partition(last_, tiled_.batches, tiled_.m, tiled_.n, tiled_.k, multiprocessors).partial_tiles() == 0)
      return;
    const KernelSpec unshared = last_;
    config.reduction = Reduction::stream_k;
    consider(config);
    last_ = unshared;
  }

  void consider_cluster_splits(Config config) {
    if (!may_split() || (config.reduction != Reduction::automatic && config.reduction != Reduction::cluster)) return;
    config.reduction = Reduction::cluster;
    constexpr int fewest_steps = 4;
    const i64 steps = tiled_.k / request_.wanted.inputs.in_bytes(128);
    const bool small = config.tile.m * config.tile.n <= most_sums_beside_stages;
    // Blocks that had to share multiprocessors would do so unevenly.
    for (config.split_k = 2;
         config.split_k <= std::min<i64>({small ? 4 : 8, steps / fewest_steps, request_.hardware.multiprocessors});
         ++config.split_k)
      if (config.split_k * tiles() <= blocks_at_once(config.split_k, request_.hardware.multiprocessors))
        consider(config);
  }

  [[nodiscard]] bool may_split() const {
    return given_.split_k == 0 && given_.reduction != Reduction::stream_k && is_plain(request_.wanted.variant);
  }

  const Request& asked_;
  Request request_;
  const Config& given_ = request_.wanted.config;
  Request tiled_;  // by the last config
  std::vector<Explanation::Candidate> candidates_;
  KernelSpec last_{};
  const char* refused_ = nullptr;
};

// A fault that no choice of the other fields can mend.
void check_request(const Request& request) {
  const Config& config = request.wanted.config;
  if (config.split_k < 0 || (config.split_k > most_slices && !would_wrap(request)))
    raise<ArgumentError>("config has split_k ", config.split_k, ", but it must be 1 to ", most_slices);
  const bool splits_in_kernel = config.split_k > 1 && config.reduction > Reduction::parallel;
  if (config.split_k > 1 && request.wanted.variant.listed)
    raise<ArgumentError>("config has split_k ", config.split_k, ", but lists are not split; leave it out");
  if (splits_in_kernel && request.wanted.variant.ragged != Ragged::none)
    raise<ArgumentError>("config has split_k ", config.split_k,
                         ", but groups are split only with a parallel reduction; leave the reduction out");
  const bool splits = splits_in_kernel || config.reduction == Reduction::stream_k || config.warps.k > 1;
  if (request.batch_invariant && (splits || config.schedule == Schedule::gemv))
    raise<ArgumentError>("batch_invariant is set, but config asks for ",
                         splits ? "a split of K within the kernel" : "the gemv schedule",
                         ", whose order of sums can depend on M; leave one of them out");
  if (request.k == 0 && request.wanted.variant.ragged == Ragged::m && request.wanted.uses_wgmma())
    raise<ArgumentError>("K is 0, for which groups of rows need the multistage schedule; leave the schedule out");
  if (!request.hardware.has_wgmma() && request.wanted.uses_wgmma())
    raise<ArgumentError>("config asks for the ", name_of(config.schedule),
                         " schedule, which needs sm_90, but the device runs ",
                         is_amd(request.wanted.target) ? "gfx" : "sm_", request.hardware.capability,
                         " kernels; use multistage or leave the schedule out");
}

// Each family of kernels serves only where the ones before it cannot, but for a few channels, which waste TMA's lines.
std::vector<Explanation::Candidate> ranked_for_convolution(const Request& request, const ConvShape& shape,
                                                           bool hopper) {
  const KernelSpec& wanted = request.wanted;
  const Schedule schedule = wanted.config.schedule;
  const bool automatic = schedule == Schedule::automatic;
  Search search(request);
  if (schedule == Schedule::depthwise ||
      (automatic && is_depthwise(shape) && wanted.config.tile == TileShape{} && !asks_for_multistage(wanted.config)))
    search.try_depthwise(shape);
  if (schedule == Schedule::depthwise || search.found_any()) return std::move(search).ranked();
  if (hopper) search.try_tiles(hopper_conv_shapes(shape.pass));
  const bool few_channels = !request.batch_invariant && tap_channels(shape) * wanted.inputs.bytes() <= 64;
  if (!hopper || (automatic && (!search.found_any() || few_channels))) search.try_tiles(multistage_shapes(wanted));
  return std::move(search).ranked();
}

}  // namespace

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

std::vector<Explanation::Candidate> ranked_candidates(const Request& request) {
  check_request(request);
  const KernelSpec& wanted = request.wanted;
  const Config& given = wanted.config;
  const bool automatic = given.schedule == Schedule::automatic;
  const bool nothing_to_map = request.k == 0 && wanted.variant.ragged == Ragged::m;
  const bool splits_floats_in_groups = wanted.inputs.math == Math::tf32x3 && wanted.variant.ragged == Ragged::k;
  const bool hopper =
      wanted.uses_wgmma() || (automatic && request.hardware.has_wgmma() && wgmma_takes(wanted.inputs) &&
                              !nothing_to_map && !splits_floats_in_groups && !asks_for_multistage(given));
  if (request.conv) return ranked_for_convolution(request, request.conv->shape, hopper);
  // Multistage can beat wgmma only by reading floats that would otherwise have to be turned or split.
  const bool along_k = wanted.a_major() == arch::Major::k && wanted.b_major() == arch::Major::k;
  const bool spares_repacking = automatic && !request.batch_invariant && wanted.inputs.bytes() == 4 &&
                                (!along_k || wanted.inputs.math == Math::tf32x3);
  // The GEMV kernel reads the streamed operand again for every row of the other.
  constexpr int most_gemv_rows = 16;
  Config but_for_split = given;
  but_for_split.split_k = 0;

  Search search(request);
  if (given.schedule == Schedule::gemv ||
      (but_for_split == Config{} && !request.batch_invariant && std::min(request.m, request.n) <= most_gemv_rows))
    search.try_gemv(!hopper);
  const bool short_lines = request.k * wanted.inputs.bytes() <= 64 && request.n <= 64;
  if (but_for_split == Config{} && given.split_k <= 1 && !request.batch_invariant && wanted.variant == Variant{} &&
      (short_lines || (request.batches > 1 && std::min(request.m, request.n) <= 128)))
    search.try_small_tiles();
  if (given.schedule != Schedule::gemv && (!hopper || spares_repacking)) search.try_tiles(multistage_shapes(wanted));
  if (hopper) search.try_tiles(request.pointwise ? hopper_conv_shapes(*request.pointwise) : hopper_shapes(wanted));
  return std::move(search).ranked();
}

}  // namespace estoc::detail
