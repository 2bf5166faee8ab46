// Host only: from a problem's signature and a config to a TiledGemm.
#pragma once

#include <estoc/kernel/families.hpp>

namespace estoc::detail {

// The partial sums of fprop and dgrad have their groups side by side, and only whole rows are padded.
inline bool has_aligned_partial_sums(const ConvShape& shape, DType accumulator) {
  return shape.pass == ConvPass::wgrad || shape.groups == 1 || shape.result_channels() * size_of(accumulator) % 16 == 0;
}

// Whether the work units make up squares, and there are several of those.
inline bool has_triangle(const TiledGemm& tiled) {
  const auto [shorter, longer] = std::minmax({tiled.unit_rows(), tiled.unit_columns()});
  return shorter > 0 && longer % shorter == 0 && longer < tiled.extents.m;
}

// With traits and a completed config that are already decided, as a template's are.
inline TiledGemm make_tiled_gemm(const ProblemSignature& signature, const GemmTraits& traits, const Config& config) {
  TiledGemm tiled{.traits = traits, .config = config, .extents = signature.extents, .kernel_k = 0};
  with_rules(config, [&](auto rules) {
    tiled.traits.epilogue_in_reduce |= !rules.applies_epilogue(traits, config);
    tiled.traits.symmetric = traits.symmetric && rules.has_triangles && has_triangle(tiled);
    // Tensor cores then add in another order, so the bits would depend on the tile.
    tiled.traits.b.is_complex &= rules.expands_complex(traits, config) && !signature.batch_invariant;
    if (traits.a.gathered != Axis::none &&
        (signature.gather || !rules.gathers(main_gemm(tiled.traits, config), config, signature.a)))
      tiled.traits.a.gathered = Axis::none;  // a copy does it
    if (signature.conv) {
      const ImplicitGemm& implicit = tiled.conv.emplace(rules.implicit_gemm(traits, config, signature.conv->shape));
      tiled.extents = {implicit.m, implicit.n, implicit.k, {1, implicit.loaded.groups}};
      tiled.traits.epilogue_in_reduce |= rules.epilogue_in_reduce(*signature.conv, implicit);
      if (writes_partial_sums(tiled.traits, config))
        tiled.traits.d.aligned = has_aligned_partial_sums(implicit.loaded, traits.accumulator());
      else if (traits.conv.merges_groups && traits.d.layout == Layout::row_major)
        tiled.traits.d.aligned = signature.conv->has_aligned_channels && implicit.n * size_of(traits.d.type) % 16 == 0;
    }
    tiled.kernel_k = rules.kernel_k(traits, tiled.extents.k);
  });
  return tiled;
}

// Completes a config that has a schedule and a tile's M and N.
inline TiledGemm complete_and_tile(const ProblemSignature& signature, Config config, int shared_limit) {
  GemmTraits traits = signature.traits;
  if (!signature.conv) return make_tiled_gemm(signature, traits, completed(config, traits, shared_limit));
  with_rules(config, [&](auto rules) {
    rules.start_conv_config(config, traits, *signature.conv);
    config = completed(config, traits, shared_limit);
    rules.finish_conv_config(config, signature.conv->shape);
    traits.conv = rules.conv_spec(traits, config, *signature.conv);
  });
  return make_tiled_gemm(signature, traits, config);
}

// Why a kernel that can be built cannot serve this problem, or null.
inline const char* shape_refusal(const ProblemSignature& signature, const TiledGemm& tiled) {
  return !signature.conv ? nullptr
                         : with_rules(tiled.config, [&](auto rules) { return rules.conv_refusal(signature, tiled); });
}

// `operand` is 0 for A and 1 for B.
inline bool needs_repack(const ProblemSignature& signature, const TiledGemm& tiled, int operand) {
  const GemmTraits gemm = main_gemm(tiled.traits, tiled.config);
  if (operand == 1 && gemm.b.packing.exists) return false;
  if (operand == 1 && signature.traits.b.is_complex && !gemm.b.is_complex) return true;
  return with_rules(tiled.config, [&](auto rules) {
    return rules.needs_repack(gemm, tiled.config, operand == 0 ? gemm.a : gemm.b,
                              operand == 0 ? signature.a : signature.b);
  });
}

}  // namespace estoc::detail
