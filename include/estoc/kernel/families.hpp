// Host only: from a config to its kernel family, and through that family's rules to a KernelSpec.
#pragma once

#include <estoc/kernel/depthwise/rules.hpp>
#include <estoc/kernel/gemv/rules.hpp>
#include <estoc/kernel/hopper/rules.hpp>
#include <estoc/kernel/multistage/rules.hpp>

namespace estoc::detail {

// The planner and the templates replace `automatic` before they ask.
constexpr Family family_of(Schedule schedule) {
  switch (schedule) {
    case Schedule::cooperative:
    case Schedule::pingpong: return Family::hopper;
    case Schedule::gemv: return Family::gemv;
    case Schedule::depthwise: return Family::depthwise;
    case Schedule::automatic:
    case Schedule::multistage: break;
  }
  return Family::multistage;
}

// Calls visit(rules).
template <class Visit> constexpr auto with_rules(Family family, Visit visit) {
  switch (family) {
    case Family::hopper: return visit(HopperRules{});
    case Family::gemv: return visit(GemvRules{});
    case Family::depthwise: return visit(DepthwiseRules{});
    case Family::multistage: break;
  }
  return visit(MultistageRules{});
}
template <class Visit> constexpr auto with_rules(const Config& config, Visit visit) {
  return with_rules(family_of(config.schedule), visit);
}

// Fills in the fields that follow from the schedule, the tile's M and N, and the traits.
constexpr Config completed(Config config, const GemmTraits& traits, int shared_limit) {
  fill(config.cluster.m, 1);
  fill(config.cluster.n, 1);
  fill(config.split_k, 1);
  if (config.reduction == Reduction::automatic) config.reduction = Reduction::parallel;
  with_rules(config, [&](auto rules) { rules.complete(config, traits, shared_limit); });
  return config;
}

// All below take a completed config.

// The GEMM that the main kernel itself computes: from the operands as they are after any repack, to d or partial sums.
constexpr GemmTraits main_gemm(const GemmTraits& traits, const Config& config) {
  GemmTraits gemm = traits;
  with_rules(config, [&](auto rules) { rules.choose_majors(gemm, config); });
  const bool groups_rows = traits.ragged == Ragged::m;  // a group can start at any row, which a vector along M cannot
  if (groups_rows) gemm.a.major = arch::Major::k;
  if (writes_partial_sums(traits, config)) {
    // A convolution's partial sums have their groups side by side, so its traits already say how they are aligned.
    gemm.d = {.type = traits.accumulator(),
              .layout = traits.conv.exists ? Layout::row_major : traits.d.layout,
              .aligned = !traits.conv.exists || traits.d.aligned,
              .light_epilogue = true};
    gemm.conv.result_per_image = gemm.epilogue_in_reduce = false;
    gemm.conv.pixel_vector = 1;
  }
  if (groups_rows && gemm.d.layout == Layout::column_major) {
    gemm.d.aligned = false;
    if (gemm.d.takes_two_columns()) gemm.d.layout = Layout::row_major;
  }
  with_rules(config, [&](auto rules) { rules.adapt_output(gemm); });
  return gemm;
}

constexpr KernelSpec kernel_spec(const GemmTraits& traits, const Config& config) {
  return with_rules(config, [&](auto rules) { return rules.spec(main_gemm(traits, config), config); });
}

constexpr BlockResources resources_of(const KernelSpec& spec) {
  return with_rules(spec.family, [&](auto rules) { return rules.resources(spec); });
}

// What is wrong with a config, whatever its tile.
template <class Rules> constexpr const char* general_refusal(const GemmTraits& traits, const Config& config) {
  if (config.stages != 0 && (config.stages < 2 || config.stages > 30))
    return config_is_refused("stages must lie between 2 and 30");
  if (config.swizzle < 0) return config_is_refused("the swizzle must not be negative");
  if (config.alignment != 0 && (config.alignment < 0 || traits.inputs_in(16) % config.alignment != 0))
    return config_is_refused("the alignment must be a power of two, of at most 16 bytes");
  const bool has_cluster = config.cluster != ClusterShape{1, 1};
  if (!Rules::has_clusters && has_cluster)
    return config_is_refused("the multistage and gemv schedules have no clusters; use (1, 1)");
  if (!Rules::has_clusters && config.reduction == Reduction::cluster)
    return config_is_refused("a cluster reduction needs Hopper's cooperative schedule");

  const ConvSpec& conv = traits.conv;
  if (!conv.exists && (config.addressing != Addressing::automatic || config.schedule == Schedule::depthwise))
    return config_is_refused("addressing and the depthwise schedule are for convolutions; leave them out");
  if (conv.exists && has_cluster) return config_is_refused("a convolution has no clusters; use (1, 1)");
  if (conv.exists && conv.pass == ConvPass::wgrad && MultistageRules::packs_taps(config.addressing))
    return config_is_refused("in wgrad the taps always lie side by side; use analytic or optimized addressing");

  if (config.reduction != Reduction::stream_k) return nullptr;
  if (config.split_k > 1) return config_is_refused("stream_k chooses its own slices; leave split_k out");
  if (!Rules::has_stream_k || config.warps.k > 1)
    return config_is_refused("stream_k is not for the gemv and depthwise schedules, nor for warps along K");
  if (traits.is_grouped_or_listed() || conv.stride_phases)
    return config_is_refused("stream_k is not for groups, lists or a strided dgrad, whose tiles differ in their work");
  return nullptr;
}

// Why no kernel can be built, or null. In a constant expression, a refusal is a compile error that quotes the reason.
constexpr const char* refusal(const GemmTraits& traits, const Config& config, int shared_limit) {
  return with_rules(config, [&]<class Rules>(Rules) -> const char* {
    if (const char* reason = general_refusal<Rules>(traits, config)) return reason;
    const GemmTraits gemm = main_gemm(traits, config);
    if (const char* reason = Rules::refusal(gemm, config)) return reason;
    if (Rules::resources(Rules::spec(gemm, config)).shared_bytes > shared_limit)
      return config_is_refused("it needs more shared memory than a block has; use fewer stages or a smaller tile");
    return nullptr;
  });
}

}  // namespace estoc::detail
