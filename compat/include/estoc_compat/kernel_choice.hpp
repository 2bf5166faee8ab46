// The few kernels that an operator is compiled with, and which of them runs a problem.
#pragma once

#include <estoc_compat/base.hpp>

#include <estoc/op/conv.hpp>
#include <estoc/op/gemm.hpp>

namespace cutlass::detail {

using estoc::Config, estoc::i64;
using estoc::detail::Alignments, estoc::detail::GemmTraits, estoc::detail::Problem, estoc::detail::TemplateStream,
    estoc::detail::Varies;

constexpr Config completed(const Config& config, const GemmTraits& traits) {
  return traits.conv.exists ? conv_template_config(config, traits) : template_config(config, traits);
}

// For a refused config the call is not a constant expression, so the concept is false.
template <GemmTraits traits, Config config>
concept is_accepted =
    std::bool_constant<estoc::detail::refusal(traits, completed(config, traits),
                                              estoc::detail::template_shared_limit) == nullptr>::value;

template <GemmTraits traits, Config wanted, Config otherwise>
inline constexpr Config accepted_or = is_accepted<traits, wanted> ? wanted : otherwise;

// The config that stands for a program's own, and the one for large problems, which may be the same.
struct Tiles {
  Config own, large;
};

constexpr bool takes_wgmma(const GemmTraits& traits) { return estoc::detail::needs_wgmma(completed({}, traits)); }

// A program that names a smaller tile has small problems, and keeps it.
constexpr bool is_general(estoc::TileShape tile) { return tile.m * tile.n >= 128 * 128; }

template <GemmTraits traits, Config wanted, bool may_enlarge> constexpr Tiles wgmma_tiles() {
  using estoc::Schedule::cooperative;
  constexpr auto side = [](int length) { return length <= 64 ? 64 : length <= 128 ? 128 : 256; };
  constexpr Config rounded{.tile = {side(wanted.tile.m), side(wanted.tile.n)}, .schedule = cooperative};
  constexpr Config square{.tile = {128, 128}, .schedule = cooperative};
  constexpr Config own = accepted_or<traits, wanted, accepted_or<traits, rounded, square>>;
  constexpr Config large = traits.d.layout == estoc::Layout::row_major
                               ? Config{.tile = {128, 256}, .cluster = {2, 1}, .schedule = cooperative}
                               : Config{.tile = {256, 128}, .cluster = {1, 2}, .schedule = cooperative};
  return {own, may_enlarge && is_general(own.tile) && !traits.is_mixed() ? accepted_or<traits, large, own> : own};
}

// A `Kernel` has its `traits`, the `Source` type and `source_layout` of C, and its `wgmma` and `multistage` Tiles. Its
// `Function` takes the sum, C's element, and a value for each of its `Sources`. The problem's sources are those.
template <class Kernel, class Function> class KernelChoice {
 public:
  KernelChoice(const Problem& problem, const Function& function, TemplateStream stream)
      : problem_(problem),
        signature_(traits.conv.exists ? conv_signature(problem, traits.target) : template_signature(problem, traits)),
        function_(function),
        stream_(stream),
        multiprocessors_(stream.multiprocessors()) {}

  // K is split in up to `max_slices`.
  void launch(bool reads_c, int max_slices) const {
    // A product needs its multistage kernels only where there is no wgmma.
    constexpr bool is_fallback = takes_wgmma(traits) && !traits.conv.exists;
    if constexpr (takes_wgmma(traits))
      if (estoc::detail::target::runs_wgmma<KernelChoice>() && serves<Kernel::wgmma.own>())
        return launch_one_of<Kernel::wgmma, false>(reads_c, max_slices);
    launch_one_of<Kernel::multistage, is_fallback>(reads_c, max_slices);
  }

 private:
  static constexpr GemmTraits traits = Kernel::traits;
  static constexpr bool c_lies_like_d = Kernel::source_layout == traits.d.layout;

  template <Config config> [[nodiscard]] bool serves() const {
    if constexpr (traits.conv.exists) {
      constexpr Config whole = completed(config, traits);
      const GemmTraits with_shape = with_conv_spec(traits, whole, problem_.conv()->has_stride_phases());
      return shape_refusal(signature_, make_tiled_gemm(signature_, with_shape, whole)) == nullptr;
    }
    return true;
  }

  // The units of work of a config, and the most that any SM gets.
  [[nodiscard]] i64 units(const Config& config) const {
    const auto [m, n, k, batches] = signature_.extents;
    return batches.total() * estoc::ceil_div<i64>(m, config.tile.m * config.cluster.m) *
           estoc::ceil_div<i64>(n, config.tile.n * config.cluster.n);
  }
  [[nodiscard]] double busiest(const Config& config) const {
    const i64 resident = std::max(multiprocessors_ / (config.cluster.m * config.cluster.n), 1);
    return double(estoc::ceil_div(units(config), resident)) * config.tile.m * config.tile.n;
  }

  template <Tiles tiles, bool is_fallback> void launch_one_of(bool reads_c, int max_slices) const {
    using namespace estoc::detail;
    constexpr Config own = completed(tiles.own, traits), large = completed(tiles.large, traits);
    // Slices pay only while they take SMs that would be idle, and are longer than the pipeline.
    const i64 k = problem_.k(), idle = (needs_wgmma(own) ? 1 : 2) * i64(multiprocessors_) / units(own);
    const auto results = double(product(problem_.batch)) * double(problem_.m()) * double(problem_.n());
    const int slices = std::max(int(std::min({i64(max_slices), idle, k / (4 * own.tile.k)})),
                                slices_for_long_k(traits, k, results, own.tile.k));
    if constexpr (!traits.epilogue_in_reduce) {
      if (slices == 1 && !is_aligned(reads_c && needs_wgmma(own)))
        return run<own, is_fallback, Alignments::unaligned, true>(1);
      // What the smaller tile loses in its main loop.
      constexpr double loss = own.tile == large.tile ? 1.01 : needs_wgmma(own) ? 1.15 : 1.25;
      if constexpr (own != large)
        if (slices == 1 && busiest(large) < loss * busiest(own)) return run_aligned<large, is_fallback>(reads_c);
      if (slices == 1) return run_aligned<own, is_fallback>(reads_c);
    }
    run<with_parallel_split(own), is_fallback, Alignments::both, true>(slices);
  }

  [[nodiscard]] bool is_aligned(bool c_too) const {
    const estoc::detail::MatrixBatch& c = problem_.epilogue.sources[0];
    return signature_.traits.d.aligned &&
           (!c_too || !c_lies_like_d || takes_vector_stores(layout_info_in(c, traits.d.layout, {1, 1}), c.dtype));
  }

  // Only wgmma is fast enough to notice the loads of a C that does not count.
  template <Config config, bool is_fallback> void run_aligned(bool reads_c) const {
    if constexpr (Function::may_skip_c && estoc::detail::needs_wgmma(config))
      if (!reads_c) return run<config, is_fallback, Alignments::aligned, false>(1);
    run<config, is_fallback, Alignments::aligned, true>(1);
  }

  template <class C, class... Others> [[nodiscard]] auto epilogue(std::tuple<Others...>* /*sources*/) const {
    return estoc::detail::WithSources<Function, C, Others...>{function_};
  }

  template <Config config, bool is_fallback, Alignments alignments, bool loads_c> void run(int slices) const {
    using namespace estoc::detail;
    using C = SourceForm<typename Kernel::Source, loads_c && Function::may_read_c ? Varies::both_ways : Varies::never,
                         c_lies_like_d>;
    const auto with_sources = epilogue<C>(static_cast<typename Function::Sources*>(nullptr));
    constexpr GemmTraits weighed = [] {
      GemmTraits result = traits;
      result.d.light_epilogue = decltype(with_sources)::is_light;
      return result;
    }();
    if constexpr (traits.conv.exists) {
      if constexpr (traits.conv.pass == estoc::ConvPass::dgrad)
        if (signature_.conv->shape.has_stride_phases())
          return run_conv_template<with_conv_spec(weighed, config, true), config, is_fallback, alignments>(
              problem_, signature_, with_sources, stream_, slices);
      run_conv_template<with_conv_spec(weighed, config, false), config, is_fallback, alignments>(
          problem_, signature_, with_sources, stream_, slices);
    } else {
      run_gemm_template<weighed, config, is_fallback, alignments>(problem_, signature_, with_sources, stream_, slices);
    }
  }

  const Problem& problem_;
  estoc::detail::ProblemSignature signature_;
  const Function& function_;
  TemplateStream stream_;
  int multiprocessors_;
};

}  // namespace cutlass::detail
